// What the reader can do, and the URL that keeps it.
"use strict";

const selects = [...document.querySelectorAll("select")];

function saveInUrl() {
  const saved = {
    filter: byId("filter").value,
    trials: [...view.chosen.keys()].join(" "),
    ...(view.sort && { [view.direction > 0 ? "up" : "down"]: view.sort.name }),
    ...Object.fromEntries(selects.map((select) => [select.id, select.value === usualValue(select) ? "" : select.value || "-"])),
  };
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(saved).filter(([, value]) => value))}`);
}

function usualValue(select) {
  return select.id === "curves-beside" ? data.curves.partners[byId("curves-metric").selectedIndex] : select.options[0].value;
}

function loadFromUrl() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const trials = new Set(saved.get("trials")?.match(/\d+/g)?.map(Number).filter((trial) => trial < everyTrial.length));
  byId("filter").value = saved.get("filter") ?? "";
  view.chosen = new Map([...trials].map((trial, hue) => [trial, hue]));
  view.sort = named(saved.get("up") ?? saved.get("down"));
  view.direction = saved.has("down") ? -1 : 1;
  for (const select of selects) {
    select.value = saved.get(select.id) ?? usualValue(select);
    select.selectedIndex = Math.max(select.selectedIndex, 0);
  }
  applyFilter();
  redraw();
}

function redraw(charts = present) {
  const focused = document.activeElement.id;
  document.querySelectorAll(".steady").forEach(keepRoom);
  drawTable();
  drawComparison();
  if (focused) byId(focused)?.focus({ preventScroll: true });
  drawCharts(charts);
}

// Makes a change while the element with this id stays where it is on the screen.
function holdingStill(id, change) {
  const top = () => byId(id).getBoundingClientRect().top;
  const before = top();
  change();
  scrollBy(0, top() - before);
}

function update(charts) {
  redraw(charts);
  saveInUrl();
}

function refilter() {
  applyFilter();
  update();
}

// Adds a trial to the choice or takes it out. `from` is the id of what the reader was pointing at.
function choose(trial, from) {
  const taken = new Set(view.chosen.values());
  if (!view.chosen.delete(trial)) view.chosen.set(trial, steps(0, taken.size).find((hue) => !taken.has(hue)));
  holdingStill(from, update);
  byId(from).focus({ preventScroll: true });
}

function sortBy(column) {
  Object.assign(view, { direction: view.sort === column ? -view.direction : 1, sort: column, page: 0 });
  update([]);
}

function turnPage(button, by) {
  if (button.ariaDisabled === "true") return;
  view.page += by;
  redraw([]);
}

// Unlike `navigator.clipboard`, this works on a page that a cluster serves over plain HTTP.
function copy(button) {
  getSelection().selectAllChildren(byId(button.dataset.copy));
  button.classList.toggle("done", document.execCommand("copy"));
  setTimeout(() => button.classList.remove("done"), 1500);
}

// Following a link would put its target in the URL, in place of the filter and the choice.
function jump(event) {
  event.preventDefault();
  const target = Object.assign(byId(event.currentTarget.hash.slice(1)), { tabIndex: -1 });
  target.scrollIntoView();
  target.focus({ preventScroll: true });
}

function onKey(event) {
  const { key, target } = event;
  const row = target.closest("#table tbody tr");
  if (key === "/" && target !== byId("filter") && !event.ctrlKey && !event.metaKey) byId("filter").focus();
  else if (row && key === "ArrowDown") row.nextSibling?.querySelector("input").focus();
  else if (row && key === "ArrowUp") row.previousSibling?.querySelector("input").focus();
  else if (row && key === "Enter") row.click();
  else return;
  event.preventDefault();
}

// Not `innerWidth`, which on a phone that has been turned includes what still overflows.
const pageWidth = () => document.documentElement.clientWidth;
let drawnWidth = pageWidth();

function onResize() {
  if (pageWidth() === drawnWidth) return drawCharts([]); // a phone's address bar has come or gone
  drawnWidth = pageWidth();
  sizeParallel();
  redraw();
  for (const node of document.querySelectorAll(".steady, .key")) node.style.minHeight = "";
}

const example = parameters.find((column) => !column.choices && column.name.length < 10 && column.values[bestFirst[0]] != null);
const suggestion = example ? ` ${quoted(example.name)}>${format(example.values[bestFirst[0]] / 2, 1)}` : "";
Object.assign(byId("filter"), { placeholder: `Filter: status=complete${suggestion}`, disabled: !everyTrial.length });
byId("filter").oninput = () => {
  typingUntil = performance.now() + 200;
  refilter();
};
byId("previous").onclick = ({ target }) => turnPage(target, -1);
byId("next").onclick = ({ target }) => turnPage(target, 1);
byId("all-columns").onchange = drawTable;
byId("all-facts").onchange = () => {
  byId("comparison").style.minHeight = "";
  drawComparison();
};
byId("clear").onclick = () => {
  view.chosen.clear();
  update();
};
for (const select of selects) {
  select.onchange = () => {
    if (select.id === "curves-metric") byId("curves-beside").value = usualValue(byId("curves-beside"));
    // The zoom goes only from the axes that now show something else.
    unzoom(select.id.split("-")[0], select.id.startsWith("curves") ? ["yaxis2", ...(select.id === "curves-metric" ? ["yaxis"] : [])] : ["xaxis"]);
    saveInUrl();
  };
}
for (const button of document.querySelectorAll("[data-copy]")) button.onclick = () => copy(button);
for (const link of document.querySelectorAll("a[href^='#']")) link.onclick = jump;
document.onkeydown = onKey;
onscroll = () => drawCharts([]);
onresize = onResize;
onhashchange = loadFromUrl;
onbeforeprint = () => stale.forEach(drawChart);
matchMedia("(prefers-color-scheme: dark)").onchange = () => drawCharts();
// Smoothing would blur a picture of a few pixels, such as a layer's weights.
addEventListener("load", () => {
  for (const image of document.images) image.classList.toggle("small", image.naturalWidth < image.width);
});
sizeParallel();
loadFromUrl();
