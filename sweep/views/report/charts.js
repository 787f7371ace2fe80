// The charts. Each gives Plotly's traces and layout, in SVG: remote desktops often lack WebGL.
"use strict";

const [ACCENT, GREY, CHOSEN, WARNING] = ["#2458d3", "#b8c0cf", "#f2690d", "#d03b2f"];
const LEADERS = [ACCENT, "#12967c", "#9b4dca", "#d6a000", "#d6457f"];
const SHADES = ["#102a7a", "#2458d3", "#5b93e8", "#9cc1ee", "#c9d6e4", "#dde1e8"];
const [MOST_POINTS, MOST_LINES, MOST_DESCRIBED] = [1500, 400, 10];

// Plotly reads a few HTML tags in any text.
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const label = (text, length = 22) => plain(text.length > length ? `${text.slice(0, length - 1)}…` : text);
const scoredTrials = () => view.trials.filter((trial) => places.has(trial));
const pick = (values, trials) => trials.map((trial) => values[trial]);
const sorted = (values) => values.filter((value) => value !== null).sort((a, b) => a - b);
// The same for a trial on every redraw, so that points do not jump about.
const jitter = (trial) => ((trial * 0.6180339887) % 1) - 0.5;

// The best fifth of `most`, and the rest evenly.
function thinned(trials, most) {
  if (trials.length <= most) return trials;
  const best = most / 5;
  const stride = (trials.length - best) / (most - best);
  return Array.from({ length: most }, (_, i) => trials[i < best ? i : Math.floor(best + (i - best) * stride)]);
}

function shownOf(shown, all) {
  return shown.length < all.length ? `${shown.length.toLocaleString()} of ${all.length.toLocaleString()} trials` : "";
}

const descriptions = []; // every chart asks for the same ones

function describe(trial) {
  if (descriptions[trial]) return descriptions[trial];
  const given = [...objectives, ...parameters].filter((column) => column.values[trial] !== null);
  const lines = given.map((column) => `${label(column.name, 40)}: ${label(format(column.values[trial]), 40)}`);
  if (lines.length > MOST_DESCRIBED) lines.splice(MOST_DESCRIBED, Infinity, "… click for the rest");
  return (descriptions[trial] = [`<b>Trial ${trial}</b> ${statuses[trial]}`, ...lines].join("<br>"));
}

function axis(title, more) {
  const look = { gridcolor: "#eef1f6", zeroline: false, automargin: true, tickformat: "~g" };
  return { title: { text: label(title, 36), standoff: 8 }, ...look, ...more };
}

function logTicks(values) {
  const decades = Math.log10(values.at(-1) / values[0]);
  if (decades < 1) return { type: "log" };
  const tickformat = values[0] < 1e-4 ? ".0e" : "~g";
  return { type: "log", tickformat, dtick: decades < 2 ? "D2" : Math.ceil(decades / 5), minorloglabels: "complete" };
}

// Losses often span decades, which would flatten all the good trials into one line.
function spansDecades(values) {
  return values[0] > 0 && values.at(-1) > 30 * values[0] && values.at(-1) > 5 * values[values.length >> 1];
}

function valueAxis(title, values) {
  const ordered = sorted(values);
  return axis(title, spansDecades(ordered) ? logTicks(ordered) : { type: "linear" });
}

const countAxis = (title, most) => axis(title, { type: "linear", tickformat: ",d", dtick: most <= 8 ? 1 : undefined });

function points(trials, x, y, marker, more) {
  return {
    x: trials.map(x), y: trials.map(y), customdata: trials, text: trials.map(describe),
    mode: "markers", hoverinfo: "text", showlegend: false, marker, ...more,
  };
}

// Scored trials, pale if they were cut short, with the best and the chosen one marked.
function cloud(trials, x, y, color = ACCENT) {
  const size = trials.length > 400 ? 4 : 7;
  const only = (number) => (view.trials.includes(number) && places.has(number) && x(number) !== null ? [number] : []);
  return [
    points(trials.filter((t) => statuses[t] !== "complete"), x, y, { size, color: GREY, opacity: 0.7 }),
    points(trials.filter((t) => statuses[t] === "complete"), x, y, { size, color, opacity: 0.5 }),
    points(only(data.order[0]), x, y, { size: 13, symbol: "star", color: "#f5b400", line: { width: 1, color: "#7a5a00" } }),
    points(only(view.chosen), x, y, { size: 11, color: CHOSEN }),
  ];
}

function progress() {
  const overTime = byId("progress-axis").value === "time";
  const longest = sorted(data.finished).at(-1);
  const [unit, seconds] = longest > 7200 ? ["hours", 3600] : longest > 180 ? ["minutes", 60] : ["seconds", 1];
  const all = scoredTrials().filter((trial) => !overTime || data.finished[trial] !== null);
  const x = (trial) => (!overTime ? trial : data.finished[trial] === null ? null : data.finished[trial] / seconds);
  const inOrder = [...all].sort((a, b) => x(a) - x(b));
  const records = [];
  for (const trial of inOrder) {
    if (!records.length || data.sign * (scores[trial] - scores[records.at(-1)]) > 0) records.push(trial);
  }
  const record = {
    x: [...records, ...inOrder.slice(-1)].map(x), y: pick(scores, [...records, ...records.slice(-1)]),
    mode: "lines", line: { shape: "hv", color: "#102a7a", width: 2 }, hoverinfo: "skip", showlegend: false,
  };
  const shown = thinned(all, MOST_POINTS);
  return {
    traces: [record, ...cloud(shown, x, (trial) => scores[trial])],
    xaxis: overTime ? axis(`${unit} of running`) : countAxis("trial", everyTrial.length),
    yaxis: valueAxis(objectives[0].name, pick(scores, all)),
    note: shownOf(shown, all) || "the line is the best so far",
  };
}

// Many lines as one trace, which draws far faster than a trace each.
function strands(trials, path, line, more) {
  const trace = { x: [], y: [], customdata: [], text: [], mode: "lines", hoverinfo: "text", showlegend: false, line, ...more };
  for (const trial of trials) {
    const text = describe(trial);
    for (const [x, y] of [...path(trial), [null, null]]) {
      trace.x.push(x);
      trace.y.push(y);
      trace.customdata.push(trial);
      trace.text.push(text);
    }
  }
  return trace;
}

const origins = new Map(data.branches.map(([child, parent, epoch]) => [child, { parent, epoch }]));

// A child's curve forks from its parent's.
function curveOf(trial, metric) {
  const own = (number) => {
    const curve = data.curves.trials[number];
    return curve ? curve.values[metric].map((y, row) => [curve.epochs[row], y]).filter(([, y]) => y !== null) : [];
  };
  const origin = origins.get(trial);
  const fork = origin ? own(origin.parent).filter(([epoch]) => epoch <= origin.epoch).slice(-1) : [];
  return [...fork, ...own(trial)];
}

function curveChart(trials, marked, metric, path) {
  const dotted = (color) => ({ mode: "lines+markers", marker: { size: 3, color } });
  const stubs = trials.filter((trial) => path(trial).length === 1);
  const traces = [
    strands(trials, path, { color: GREY, width: 1 }, { opacity: 0.6 }),
    strands(stubs, path, {}, dotted(GREY)),
    ...marked.map(([trial, color], index) => strands([trial], path, { color, width: 2 }, {
      ...dotted(color), name: String(trial), showlegend: true, legendrank: -index,
    })),
  ];
  const drawn = (key) => traces.flatMap((trace) => trace[key]);
  return {
    traces,
    xaxis: countAxis("epoch", sorted(drawn("x")).at(-1)),
    yaxis: valueAxis(data.curves.metrics[metric], drawn("y")),
    legend: { title: { text: "trial" } },
  };
}

function curves() {
  const metric = byId("curves-metric").selectedIndex;
  const trials = view.trials.filter((trial) => trial in data.curves.trials);
  const marked = trials.slice(0, LEADERS.length).map((trial, index) => [trial, LEADERS[index]]).reverse();
  if (trials.includes(view.chosen)) marked.push([view.chosen, CHOSEN]);
  const note = everyTrial.length > 300 ? shownOf(trials, view.trials) : "";
  return { ...curveChart(trials, marked, metric, (trial) => curveOf(trial, metric)), note: note || "the best in colour" };
}

function lineage() {
  // An ancestor may have trained on, but the line goes only through what its child inherited.
  const heirs = new Map(data.ancestors.slice(1).map((heir) => [origins.get(heir).parent, origins.get(heir)]));
  const path = (trial) => curveOf(trial, 0).filter(([epoch]) => epoch <= (heirs.get(trial)?.epoch ?? Infinity));
  const marked = data.ancestors.map((trial, index) => [trial, LEADERS[index % LEADERS.length]]);
  return curveChart(everyTrial.filter((trial) => trial in data.curves.trials), marked, 0, path);
}

function pareto() {
  const index = 1 + (byId("pareto-metric")?.selectedIndex ?? 0);
  const [other, { means }] = [objectives[index], data.pareto];
  const [x, y] = [index, 0].map((objective) => (trial) => means[trial]?.[objective] ?? null);
  const all = scoredTrials().filter((trial) => trial in means);
  const onFront = new Set(data.pareto.front);
  const front = all.filter((trial) => onFront.has(trial)).sort((a, b) => x(a) - x(b));
  const [cutShort, complete, , chosen] = cloud(thinned(all, MOST_POINTS), x, y, GREY);
  const line = { mode: objectives.length === 2 ? "lines+markers" : "markers", line: { width: 1, color: ACCENT } };
  return {
    traces: [cutShort, complete, points(front, x, y, { size: 8, color: ACCENT }, line), chosen],
    xaxis: valueAxis(other.name, all.map(x)),
    yaxis: valueAxis(objectives[0].name, all.map(y)),
  };
}

function rungs() {
  const x = data.rungs.map((rung) => String(rung.epoch));
  const further = data.rungs.map((rung, index) => (data.rungs[index + 1] ?? rung).reached);
  const stopped = data.rungs.map((rung, index) => rung.reached - further[index]);
  const bar = (name, color, y) => ({ type: "bar", name, x, y, marker: { color } });
  return {
    traces: [bar("went on or finished", ACCENT, further), bar("got no further", GREY, stopped)],
    barmode: "stack",
    xaxis: axis("epoch", { type: "category" }),
    yaxis: countAxis("trials", data.rungs[0].reached),
  };
}

function importance() {
  const shares = data.importance.slice(0, 10).reverse();
  const bars = {
    type: "bar", orientation: "h", x: shares.map(([, share]) => share), y: shares.map((_, row) => row),
    texttemplate: "%{x:.0%}", textposition: "outside", cliponaxis: false, hoverinfo: "skip", marker: { color: ACCENT },
  };
  return {
    traces: [bars],
    xaxis: { visible: false, range: [0, 1.15 * data.importance[0][1]] },
    yaxis: axis("", { tickvals: bars.y, ticktext: shares.map(([name]) => `${label(name)} `), showgrid: false }),
    dragmode: false,
  };
}

function slice(column) {
  const active = view.trials.filter((trial) => column.values[trial] !== null);
  const all = active.filter((trial) => places.has(trial));
  const lost = active.filter((trial) => ["diverged", "failed"].includes(statuses[trial]));
  const x = (trial) => {
    const value = column.values[trial];
    return column.is_text && value !== null ? column.choices.indexOf(value) + 0.4 * jitter(trial) : value;
  };
  const tried = sorted([...new Set(active.map(x))]);
  let ticks = column.log ? logTicks(tried) : { type: "linear" };
  if (column.is_text) {
    const { choices } = column;
    ticks = { tickvals: [...choices.keys()], ticktext: choices.map((c) => label(c, 14)), range: [-0.5, choices.length - 0.5], showgrid: false };
  } else if (tried.length <= 6) {
    ticks = { type: ticks.type, tickvals: tried, ticktext: tried.map((value) => format(value, 3)) };
  }
  const shown = thinned(all, MOST_POINTS);
  const crosses = points(thinned(lost, 200), x, () => 0, { symbol: "x-thin", size: 6, line: { width: 1.3, color: WARNING } }, { yaxis: "y2" });
  return {
    traces: [...cloud(shown, x, (trial) => scores[trial]), ...(lost.length ? [crosses] : [])],
    xaxis: axis("", { ...ticks, tickangle: column.is_text ? "auto" : 0, anchor: lost.length ? "y2" : "y" }),
    yaxis: { ...valueAxis(objectives[0].name, pick(scores, all)), domain: [lost.length ? 0.08 : 0, 1] },
    yaxis2: { domain: [0, 0.07], visible: false, fixedrange: true },
    note: active.length ? shownOf(shown, all) || (lost.length ? "× diverged or failed" : "") : "no trial has it",
  };
}

// One upright axis of the parallel coordinates, from 0 to 1. Inactive values hang below it.
function upright(column) {
  if (column.is_text) {
    const { choices } = column;
    const height = (value) => (choices.indexOf(value) + 0.5) / choices.length;
    const terms = (low, high) => choices.filter((c) => height(c) < low || height(c) > high).map((c) => `!=${quoted(c)}`);
    return { column, height, terms, ticks: choices.filter((_, i) => i % Math.ceil(choices.length / 12) === 0) };
  }
  const values = sorted([...new Set(pick(column.values, data.order))]);
  const isLog = column.log ?? spansDecades(values);
  const [forth, back] = isLog ? [Math.log, Math.exp] : [Number, Number];
  const [start, span] = [forth(values[0]), forth(values.at(-1)) - forth(values[0])];
  const valueAt = (height) => back(start + height * span);
  const tick = (height) => (values.every(Number.isInteger) ? Math.round(valueAt(height)) : valueAt(height));
  return {
    column,
    height: (value) => (span ? (forth(value) - start) / span : 0.5),
    terms: (low, high) => [`>=${format(valueAt(low))}`, `<=${format(valueAt(high))}`],
    ticks: values.length <= 6 ? values : [0, 0.25, 0.5, 0.75, 1].map(tick),
  };
}

const uprights = [...parameters, ...objectives].map(upright);
const INACTIVE = -0.12;

function parallel() {
  const all = scoredTrials();
  const shown = thinned(all, MOST_LINES);
  const path = (trial) => uprights.map(({ column, height }, x) => {
    const value = column.values[trial];
    return [x, value === null ? INACTIVE : height(value)];
  });
  const shade = (index) => Math.floor(Math.sqrt(index / shown.length) * SHADES.length);
  const traces = SHADES.map((color, level) => {
    const line = { color, width: level || shown.length > 100 ? 1 : 2 };
    return strands(shown.filter((_, index) => shade(index) === level), path, line, { opacity: 0.85 });
  }).reverse();
  if (all.includes(view.chosen)) traces.push(strands([view.chosen], path, { color: CHOSEN, width: 3 }));
  // Plotly offers box selection only on a chart that has markers.
  traces.push({ x: [0], y: [0], mode: "markers", marker: { opacity: 0 }, hoverinfo: "skip", showlegend: false });
  const tick = (x, y, text) => ({
    x, y, text, showarrow: false, xanchor: "right", xshift: -3, font: { size: 11 }, bgcolor: "rgba(255,255,255,0.8)", borderpad: 0,
  });
  const hangs = ({ column }) => shown.some((trial) => column.values[trial] === null);
  const last = uprights.length - 1;
  return {
    traces,
    dragmode: "select",
    selectdirection: "d", // or else a narrow drag selects the whole width
    selections: [],
    shapes: uprights.map((_, x) => ({ type: "line", x0: x, x1: x, y0: 0, y1: 1, line: { color: "#667085", width: 1 } })),
    annotations: uprights.flatMap((u, x) => [
      ...u.ticks.map((value) => tick(x, u.height(value), label(format(value, 3), 14))),
      ...(hangs(u) ? [tick(x, INACTIVE, "inactive")] : []),
    ]),
    xaxis: axis("", {
      side: "top", showgrid: false, range: [-Math.min(0.08 * last, 1), last + Math.min(0.04 * last, 0.5)],
      tickvals: [...uprights.keys()], ticktext: uprights.map(({ column }) => `<b>${label(column.name)}</b>`),
    }),
    yaxis: { visible: false, range: [uprights.some(hangs) ? INACTIVE - 0.05 : -0.05, 1.05] },
  };
}

const CHARTS = {
  progress, curves, pareto, rungs, lineage, parallel, importance,
  ...Object.fromEntries(parameters.map((column, index) => [`slice-${index}`, () => slice(column)])),
};
