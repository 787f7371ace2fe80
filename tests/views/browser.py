"""Headless Chromium, kept off the network, and a study's report as a reader uses it."""

import itertools
import os
import shutil

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from support import require, wait_until

from sweep.views.report import write_report

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-smooth-scrolling --window-size=1400,1100 "
    # A container's shared memory is small, and tests change the URL faster than Chromium allows.
    "--disable-dev-shm-usage --disable-ipc-flooding-protection"
)
# Where a point of a chart's data is on the screen.
SPOT = """
const [chart, ...point] = arguments, box = chart.querySelector('.nsewdrag').getBoundingClientRect();
const [x, y] = [chart.layout.xaxis, chart.layout.yaxis].map(({type, range: [low, high]}, i) =>
  ((type === 'log' ? Math.log10(point[i]) : point[i]) - low) / (high - low));
return [box.left + x * box.width, box.bottom - y * box.height];
"""
# Whatever runs past the edge of the page or of its card, split figures, and labels that collide.
FLAWS = """
const box = (node) => node.getBoundingClientRect(), flaws = [];
if (document.documentElement.scrollWidth > arguments[0]) flaws.push('the page is too wide');
for (const node of document.querySelectorAll('.card, .scroll, nav, .copyable code')) {
  if (node.scrollWidth > node.clientWidth + 1) flaws.push(`too wide: ${node.innerText}`);
}
for (const cell of document.querySelectorAll('#confirmation :is(th, td)')) {
  for (const {0: word, index} of cell.textContent.matchAll(/\\S+/g)) {
    const range = new Range();
    range.setStart(cell.firstChild, index);
    range.setEnd(cell.firstChild, index + word.length);
    if (range.getClientRects().length > 1) flaws.push(`${word} is split`);
  }
}
for (const chart of document.querySelectorAll('.chart')) {
  const texts = [...chart.querySelectorAll('svg text')].filter((text) => box(text).width);
  const frame = box(chart);
  const isLevel = (text) => !/rotate\\(-[1-8]/.test(text.getAttribute('transform'));
  texts.forEach((text, index) => {
    const a = box(text), sides = {left: 1, top: 1, right: -1, bottom: -1};
    const room = Object.entries(sides).map(([side, sign]) => sign * (a[side] - frame[side]));
    if (Math.min(...room) < -1) flaws.push(`${chart.id} cuts off ${text.textContent}`);
    for (const other of texts.slice(index + 1).filter((each) => isLevel(text) && isLevel(each))) {
      const b = box(other), wide = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const high = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      if (wide > 1 && high > 3) flaws.push(`${chart.id} overprints ${text.textContent}`);
    }
  });
}
return flaws;
"""


def start_chromium():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    require(chromium and driver, "chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    browser = webdriver.Chrome(options, webdriver.ChromeService(driver))
    browser.set_script_timeout(110)
    return browser


def settle(browser):
    """Waits until the report's charts are drawn, and fails on any error in the page."""
    # Scrolling and resizing reach the page with its next frame.
    browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
    wait_until(lambda: browser.execute_script("return document.body.ariaBusy") == "false")
    errors = [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
    # Plotly 5 asks for the stylesheet of its maps, which the page does without and blocks.
    assert not [error for error in errors if "maplibre" not in error["message"]]


class Page:
    """A report in the browser. Keys, clicks and touches go in as a device's would."""

    def __init__(self):
        self.browser, self.study = start_chromium(), None

    def open(self, study, width=1280, height=600, touch=False):
        """Loading takes long, so a study that is open already is only put back as it began."""
        was_open, self.study = study is self.study and not touch, None
        if not was_open:
            self.browser.get("about:blank")  # or else the last report would redraw at the new size
        self.send("Emulation.setTouchEmulationEnabled", enabled=touch)
        self.resize(width, height, touch)
        self.prefer("light")
        if was_open:
            self.run("document.activeElement.blur(), present.forEach((id) => unzoom(id))")
            self.go("")
            self.run("scrollTo(0, 0)")
        else:
            write_report(study, study.paths.report)
            self.browser.get(study.paths.report.as_uri())
        self.settle()
        self.study = None if touch else study

    def go(self, fragment):
        """Changes the end of the URL, and waits until the page has followed."""
        self.run("history.replaceState(null, '', '#before')")  # the same one would raise no event
        script = "addEventListener('hashchange', () => arguments[1](), {once: true});"
        self.browser.execute_async_script(f"{script} location.hash = arguments[0]", fragment)
        self.settle()

    def reload(self):
        self.run("history.scrollRestoration = 'manual'")  # or else it may scroll at any moment
        self.browser.refresh()
        self.settle()

    def settle(self):
        settle(self.browser)

    def send(self, command, **arguments):
        return self.browser.execute_cdp_cmd(command, arguments)

    def resize(self, width, height, mobile=False):
        self.width, size = width, {"width": width, "height": height, "deviceScaleFactor": 1}
        self.send("Emulation.setDeviceMetricsOverride", mobile=mobile, **size)
        wait_until(
            lambda: self.run(f"!window.onresize || matchMedia('(width: {width}px)').matches")
        )

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", features=features)

    def run(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)")

    def column(self, name):
        return self.texts(f"#table td:nth-child({self.texts('#table th').index(name) + 1})")

    def charts(self):
        """Those that have something drawn in them."""
        drawn = "chart => chart.querySelector('.trace path')"
        charts = f"[...document.querySelectorAll('.chart')].filter({drawn})"
        return set(self.run(f"{charts}.map(chart => chart.id)"))

    def flaws(self):
        return self.browser.execute_script(FLAWS, self.width)

    def show(self, name):
        self.run(f"byId('{name}').scrollIntoView({{block: 'center'}})")
        self.settle()

    def click(self, name):
        self.show(name)
        self.find(f"#{name}").click()
        self.settle()

    def press(self, *keys, control=False):
        actions = ActionChains(self.browser)
        if control:
            actions.key_down(Keys.CONTROL).send_keys(*keys).key_up(Keys.CONTROL).perform()
        else:
            actions.send_keys(*keys).perform()

    def filter(self, text):
        """Pastes `text` as the filter, and gives the numbers of the trials that it keeps."""
        self.run("byId('filter').select()")
        self.send("Input.insertText", text=text)
        return set(self.run("view.trials"))

    def spot(self, chart, x, y):
        return self.browser.execute_script(SPOT, self.find(f"#{chart}"), x, y)

    def drag(self, chart, start, end):
        """Drags the mouse between two points of a chart's data."""
        self.show(chart)
        (x0, y0), (x1, y1) = self.spot(chart, *start), self.spot(chart, *end)
        # Plotly tells of a drag some time after the button is released.
        event = "plotly_selected" if chart == "parallel" else "plotly_relayout"
        self.run(
            f"window.isTold = false, void byId('{chart}').once('{event}', () => isTold = true)"
        )
        path = [("mouseMoved", 0), ("mousePressed", 0), ("mouseMoved", 0.5), ("mouseMoved", 1)]
        for index, (kind, share) in enumerate([*path, ("mouseReleased", 1)]):
            at = {"x": x0 + share * (x1 - x0), "y": y0 + share * (y1 - y0), "clickCount": 1}
            self.send(
                "Input.dispatchMouseEvent", type=kind, button="left" if index else "none", **at
            )
        wait_until(lambda: self.run("isTold"))
        self.settle()

    def double_click(self, x, y):
        self.send("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        for count, kind in itertools.product((1, 2), ("mousePressed", "mouseReleased")):
            self.send(
                "Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=count
            )
        self.settle()

    def touch(self, x, y, up=0):
        """Taps there, or swipes `up` by that many pixels."""
        moves = [("touchMove", y - up * step / 4) for step in (1, 2, 3, 4, 4)] if up else []
        for kind, height in [("touchStart", y), *moves]:
            self.send("Input.dispatchTouchEvent", type=kind, touchPoints=[{"x": x, "y": height}])
        self.send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def close(self):
        self.browser.quit()
