// Wires the filter, the table and the charts together.
"use strict";

const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "autoScale2d"]] };
const present = Object.keys(CHARTS).filter(byId);
const stale = new Set();

async function drawChart(id) {
  stale.delete(id);
  const { traces, note, ...layout } = CHARTS[id]();
  const chart = byId(id);
  const isNew = !chart.data;
  await Plotly.react(chart, traces, {
    margin: { l: 8, r: 8, t: 12, b: 8 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#475467" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", bordercolor: GREY, font: { color: "#1c2330" }, align: "left" },
    ...layout,
  }, CONFIG);
  if (note !== undefined) byId(`${id}-note`).textContent = note;
  if (!isNew) return;
  chart.on("plotly_click", ({ points: [point] }) => Number.isInteger(point.customdata) && choose(point.customdata));
  if (id === "parallel") chart.on("plotly_selected", (selection) => selection?.range && brush(selection.range));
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
    await new Promise((resolve) => setTimeout(resolve));
    const id = present.find((each) => stale.has(each) && isNearScreen(each));
    if (!id) break;
    await drawChart(id).catch(console.error);
  }
  document.body.ariaBusy = "false";
}

function choose(trial) {
  view.chosen = trial === view.chosen ? null : trial;
  if (view.chosen !== null) view.page = Math.floor(Math.max(sortedTrials().indexOf(trial), 0) / PAGE_ROWS);
  drawTable();
  drawCharts();
}

function brush({ x, y }) {
  const { column, terms } = uprights[Math.min(Math.max(Math.round((x[0] + x[1]) / 2), 0), uprights.length - 1)];
  const added = terms(Math.min(...y), Math.max(...y)).map((term) => quoted(column.name) + term);
  byId("filter").value = [byId("filter").value, ...added].join(" ").trim();
  refresh();
}

function refresh() {
  applyFilter(byId("filter").value);
  drawTable();
  drawCharts();
}

function turnPage(by) {
  view.page += by;
  drawTable();
}

const example = parameters.find((column) => !column.is_text && column.values[bestFirst[0]] != null);
const comparison = example ? ` ${quoted(example.name)}>${format(example.values[bestFirst[0]] / 2, 1)}` : "";
byId("filter").placeholder = `Filter, as in: status=complete${comparison}`;
byId("filter").oninput = refresh;
byId("previous").onclick = () => turnPage(-1);
byId("next").onclick = () => turnPage(1);
for (const select of document.querySelectorAll("select")) select.onchange = () => drawCharts([select.id.split("-")[0]]);
onscroll = onresize = () => drawCharts([]);
onbeforeprint = () => stale.forEach(drawChart);
// Smoothing would blur a picture of a few pixels, such as a layer's weights.
addEventListener("load", () => {
  for (const image of document.images) image.classList.toggle("small", image.naturalWidth < image.width);
});
if (!everyTrial.length) byId("filter").disabled = true;
refresh();
