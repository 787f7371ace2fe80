// Hands the charts to Plotly when they are near the screen, and remembers how each is zoomed.
"use strict";

const CHARTS = {
  progress, pareto, rungs, lineage, curves, parallel, importance,
  ...Object.fromEntries(parameters.map((column, index) => [`slice-${index}`, (width) => slice(column, width)])),
};
const CONFIG = { displaylogo: false, showTips: false, doubleClick: false, modeBarButtons: [["toImage"]] };
const present = Object.keys(CHARTS).filter(byId);
const stale = new Set();
let typingUntil = 0; // charts wait for a pause, so that keys are answered at once
const zooms = Object.fromEntries(present.map((id) => [id, {}])); // the range of each zoomed axis

// From the least to the greatest value that is drawn against this axis, with room for the marks.
function fullRange(traces, name, isLog) {
  const letter = name[0];
  const own = traces.filter((trace) => letter === "x" || (trace.yaxis ?? "y") === name.replace("axis", ""));
  const values = own.flatMap((trace) => trace[letter]).filter((value) => value !== null && (!isLog || value > 0));
  if (!values.length) return [0, 1];
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b))).map(isLog ? Math.log10 : Number);
  const room = (letter === "x" ? 0.04 : 0.07) * (high - low) || (isLog ? 0.1 : 0.1 * Math.abs(low)) || 1;
  const limit = isLog ? 308 : 8e307; // a loss that blew up must not overflow the axis
  return [Math.max(low - room, -limit), Math.min(high + room, limit)];
}

function finishedAxis({ scale, ...axis }, name, traces, chart) {
  const look = { gridcolor: colour("line"), zeroline: false, automargin: true, ticklabelstandoff: 4 };
  const zoom = zooms[chart.id][name];
  if (!scale) return { ...look, ...axis, ...(zoom && { range: [...zoom] }) };
  const [range, isLevel] = [[...(zoom ?? fullRange(traces, name, scale.isLog))], name === "xaxis"];
  const [low, high] = range.map((end) => (scale.isLog ? 10 ** end : end));
  const { values, texts } = fittedTicks(low, high, isLevel ? chart.clientWidth - 90 : chart.clientHeight - 60, scale, isLevel);
  return { ...look, ...axis, range, tickmode: "array", tickvals: values, ticktext: texts, tickangle: 0 };
}

// What shrank would pull the rest of the page up, so each part keeps the most room that it has needed.
const keepRoom = (node) => Object.assign(node.style, { minHeight: `${node.getBoundingClientRect().height}px` });

function showKey(id, entries) {
  keepRoom(byId(`${id}-note`));
  byId(`${id}-note`).replaceChildren(...entries.filter(Boolean).map((entry) => (entry.nodeType ? entry : element("span", {}, entry))));
}

function unzoom(id, axes = Object.keys(zooms[id])) {
  for (const name of axes) delete zooms[id][name];
  drawCharts([id]);
}

function listenTo(chart) {
  const { id } = chart;
  // Plotly would take every swipe for a drag. Kept from it, a swipe scrolls and a tap is a click.
  chart.parentNode.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  // A double click resets the zoom, so its second press takes back what its first one chose.
  let [presses, clicked] = [0, null];
  chart.parentNode.addEventListener("mousedown", ({ detail }) => {
    if (detail === 2 && clicked !== null) choose(clicked, id);
    if (detail === 2) unzoom(id);
    [presses, clicked] = [detail, null];
  }, { capture: true });
  chart.on("plotly_click", ({ points: [{ customdata: trial }] }) => {
    if (Number.isInteger(trial) && presses < 2) choose((clicked = trial), id);
  });
  chart.on("plotly_relayout", (changes) => {
    const zoomed = Object.keys(changes).filter((path) => path.includes(".range")).map((path) => path.split(".")[0]);
    for (const name of zoomed) zooms[id][name] = [...chart.layout[name].range];
    if (zoomed.length) drawCharts([id]);
  });
  byId(`${id}-unzoom`).onclick = () => unzoom(id);
  chart.on("plotly_selected", (selection) => {
    if (!selection?.range) return;
    brush(selection.range);
    holdingStill(id, refilter);
  });
}

async function drawChart(id) {
  stale.delete(id);
  const chart = byId(id);
  const { traces, key, ...layout } = CHARTS[id](chart.clientWidth);
  for (const name of ["xaxis", "yaxis", "yaxis2"]) layout[name] &&= finishedAxis(layout[name], name, traces, chart);
  const isNew = !chart.data;
  await Plotly.react(chart, traces, {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: "system-ui, sans-serif", size: 12, color: colour("faint") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("grey"), font: { color: colour("ink") }, align: "left" },
    ...layout,
  }, CONFIG);
  showKey(id, key);
  if (id.startsWith("slice")) showKey("slices", slicesKey());
  byId(`${id}-unzoom`).hidden = !Object.keys(zooms[id]).length;
  if (isNew) listenTo(chart);
}

function isNearScreen(id) {
  const { top, bottom } = byId(id).getBoundingClientRect();
  return top < 2 * innerHeight && bottom > -innerHeight;
}

// One at a time, so that the page answers meanwhile. Far ones wait, since a wide space has dozens.
async function drawCharts(ids = present) {
  for (const id of ids) stale.add(id);
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, typingUntil - performance.now()));
    if (performance.now() < typingUntil) continue;
    const id = present.find((each) => stale.has(each) && isNearScreen(each));
    if (!id) break;
    await drawChart(id).catch(console.error);
  }
  document.body.ariaBusy = "false";
}
