// The charts of points and bars. Each gives Plotly's traces and layout, and a `key` to go below it.
// All are SVG, since remote desktops often lack WebGL.
"use strict";

const [MOST_POINTS, MOST_DESCRIBED, ENOUGH_FOR_IMPORTANCE] = [1500, 10, 50];

// The style sheet has the colours, for light and dark.
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
// The same for a trial on every redraw, so that points do not jump about.
const jitter = (trial) => ((trial * 0.6180339887) % 1) - 0.5;
const valueIn = (column) => (trial) => column.values[trial];
const titleOf = (index) => `${means.length ? "mean " : ""}${objectives[index].name}`;
const scoreAxis = (index, more) => numberAxis(titleOf(index), scaleOf(objectives[index]), more);

// The best fifth of `most`, and the rest evenly.
function thinned(trials, most) {
  if (trials.length <= most) return trials;
  const leading = most / 5;
  const stride = (trials.length - leading) / (most - leading);
  return Array.from({ length: most }, (_, i) => trials[i < leading ? i : Math.floor(leading + (i - leading) * stride)]);
}

const shownOf = (all, most) => (all.length > most ? `${most.toLocaleString("en")} of ${all.length.toLocaleString("en")} are drawn.` : "");

const descriptions = []; // every chart asks for the same ones

function describe(trial) {
  if (descriptions[trial]) return descriptions[trial];
  const given = [...means, ...objectives, ...confirmed, ...parameters].filter((column) => column.values[trial] !== null);
  const lines = given.map((column) => `${label(column.name)}: ${label(format(column.values[trial], column.digits))}`);
  if (lines.length > MOST_DESCRIBED) lines.splice(MOST_DESCRIBED, Infinity, "… choose it for the rest");
  return (descriptions[trial] = [`<b>Trial ${trial}</b> ${statuses[trial]}`, ...lines].join("<br>"));
}

function points(trials, x, y, marker, more) {
  return { x: trials.map(x), y: trials.map(y), customdata: trials, text: trials.map(describe), mode: "markers", hoverinfo: "text", marker, ...more };
}

// A point for each configuration, with the best and the chosen ones marked.
function cloud(all, x, y, fill = "accent") {
  const shown = thinned(all, MOST_POINTS);
  const size = shown.length > 400 ? 4 : 7;
  const chosen = [...view.chosen.keys()].filter((trial) => x(trial) !== null && y(trial) !== null);
  const rings = { size: 17, symbol: "circle-open", color: chosen.map((t) => colour(hueName(view.chosen.get(t)))), line: { width: 2.5 } };
  const star = { size: 13, symbol: "star", color: colour("gold"), line: { width: 1, color: colour("ink") } };
  return [
    points(shown.filter(handicap), x, y, { size, color: colour("grey"), opacity: 0.8 }),
    points(shown.filter((leader) => !handicap(leader)), x, y, { size, color: colour(fill), opacity: 0.6 }),
    points(chosen, x, y, rings, { cliponaxis: false }),
    points(all.filter((leader) => leader === best), x, y, star, { name: "best", cliponaxis: false }),
  ];
}

function cloudKey(all, fill = "accent") {
  const reasons = [...new Set(all.map(handicap))];
  const against = reasons.filter(Boolean);
  return [
    all.includes(best) && keyed("★", "gold", `the best, trial ${best}${confirmed.length ? ", by new seeds" : ""}`),
    reasons.includes(null) && keyed("●", fill, means.length ? "a configuration's mean" : "complete"),
    against.length && keyed("●", "grey", `ranked after the rest: ${against.join("; ")}`),
    view.chosen.size && keyed("○", "ink", "chosen"),
    shownOf(all, MOST_POINTS),
  ];
}

// Each of the scores that a mean was taken over, if there are such.
function repeatPoints(x) {
  const scored = means.length ? view.trials.filter((trial) => objectives[0].values[trial] !== null && x(trial) !== null) : [];
  const marker = { size: 7, symbol: "line-ew", line: { width: 1, color: colour("faint") } };
  return points(thinned(scored, MOST_POINTS), x, valueIn(objectives[0]), marker);
}

const repeatKey = () => means.length && keyed("–", "faint", "one seed or fold");

function progress() {
  const overTime = byId("progress-axis").value === "time";
  const lasted = sorted(data.finished).at(-1);
  const [unit, seconds] = lasted > 7200 ? ["hours", 3600] : lasted > 180 ? ["minutes", 60] : ["seconds", 1];
  const own = (trial) => (!overTime ? trial : data.finished[trial] === null ? null : data.finished[trial] / seconds);
  const [x, y] = [(trial) => own(leaderOf.get(trial) ?? trial), valueIn(rankedBy[0])];
  const all = view.leaders.filter((leader) => x(leader) !== null);
  // The line follows the ranking, not the bare scores, so that it ends at the headline.
  const rivals = all.filter((leader) => places.has(leader) && (leader === all[0] || handicap(leader) === handicap(all[0])));
  const records = [];
  for (const leader of rivals.sort((a, b) => x(a) - x(b))) {
    if (!records.length || places.get(leader) < places.get(records.at(-1))) records.push(leader);
  }
  const line = {
    x: [...records.map(x), ...sorted(all.map(x)).slice(-1)], y: [...records, ...records.slice(-1)].map(y),
    mode: "lines", line: { shape: "hv", color: colour("shade-0"), width: 2 }, hoverinfo: "skip",
  };
  return {
    traces: [line, repeatPoints(x), ...cloud(all, x, y)],
    xaxis: overTime ? numberAxis(`${unit} of running`, {}) : countAxis("trial"),
    yaxis: scoreAxis(0),
    key: [records.length && keyed("solid", "shade-0", "best so far"), repeatKey(), ...cloudKey(all)],
  };
}

function pareto() {
  const index = 1 + (byId("pareto-metric")?.selectedIndex ?? 0);
  const [x, y] = [valueIn(rankedBy[index]), valueIn(rankedBy[0])];
  const onFront = new Set(data.pareto);
  const front = view.leaders.filter((leader) => onFront.has(leader)).sort((a, b) => x(a) - x(b));
  const [grey, complete, ...marks] = cloud(view.leaders, x, y);
  const line = { mode: objectives.length === 2 ? "lines+markers" : "markers", line: { width: 1, color: colour("hue-2") } };
  return {
    traces: [grey, complete, points(front, x, y, { size: 9, symbol: "diamond", color: colour("hue-2") }, line), ...marks],
    xaxis: scoreAxis(index),
    yaxis: scoreAxis(0),
    key: [keyed("◆", "hue-2", `${counted(onFront.size, "trial")} that no other beats on every count`), ...cloudKey(view.leaders)],
  };
}

function rungs() {
  const x = data.rungs.map((rung) => String(rung.epoch));
  const further = data.rungs.map((rung, index) => (data.rungs[index + 1] ?? rung).reached);
  const stopped = data.rungs.map((rung, index) => rung.reached - further[index]);
  const bar = (fill, y) => ({ type: "bar", x, y, hoverinfo: "y", marker: { color: colour(fill) } });
  return {
    traces: [bar("accent", further), bar("grey", stopped)],
    barmode: "stack",
    dragmode: false,
    xaxis: { title: { text: "epoch", standoff: 8 }, type: "category" },
    yaxis: { title: { text: "trials", standoff: 8 }, tickformat: ",d", dtick: data.rungs[0].reached <= 8 ? 1 : undefined },
    key: [keyed("■", "accent", "went on or finished"), keyed("■", "grey", "got no further")],
  };
}

function importance() {
  const shares = data.importance.slice(0, 10).reverse();
  const bars = {
    type: "bar", orientation: "h", x: shares.map(([, share]) => share), y: [...shares.keys()],
    texttemplate: "%{x:.0%}", textposition: "outside", cliponaxis: false, hoverinfo: "skip", marker: { color: colour("accent") },
  };
  const warning = `Rough: with only ${data.weighed} configurations, chance alone can make a parameter look important.`;
  return {
    traces: [bars],
    dragmode: false,
    xaxis: { visible: false, range: [0, 1.3 * data.importance[0][1]] },
    yaxis: { tickvals: bars.y, ticktext: shares.map(([name]) => `${label(name, 18)} `), showgrid: false },
    key: [
      data.weighed < ENOUGH_FOR_IMPORTANCE && element("span", { className: "warning" }, warning),
      "By Optuna's PED-ANOVA, whatever the filter.",
    ],
  };
}

function choiceAxis({ choices }, width) {
  const stride = Math.ceil(choices.length / 16);
  const tickvals = [...choices.keys()].filter((place) => place % stride === 0);
  const isLevel = choices.every((choice) => 7.5 * choice.length < (width - 70) / tickvals.length);
  const ticktext = tickvals.map((place) => (isLevel ? plain(choices[place]) : label(choices[place], 12)));
  return { tickvals, ticktext, tickangle: isLevel ? 0 : tickvals.length > 8 ? -90 : -40, range: [-0.5, choices.length - 0.5], showgrid: false };
}

// The score against one parameter.
function slice(column, width) {
  const x = (trial) => {
    const value = column.values[trial];
    return column.choices && value !== null ? column.choices.indexOf(value) + 0.4 * jitter(leaderOf.get(trial) ?? trial) : value;
  };
  const isActive = (trial) => column.values[trial] !== null;
  const lost = view.trials.filter((trial) => isActive(trial) && ["diverged", "failed"].includes(statuses[trial]));
  const cross = { symbol: "x-thin", size: 6, line: { width: 1.3, color: colour("red") } };
  const crosses = lost.length ? [points(thinned(lost, 200), x, () => 0, cross, { yaxis: "y2" })] : [];
  return {
    traces: [repeatPoints(x), ...cloud(view.leaders.filter(isActive), x, valueIn(rankedBy[0])), ...crosses],
    xaxis: { ...(column.choices ? choiceAxis(column, width) : numberAxis("", scaleOf(column))), anchor: lost.length ? "y2" : "y" },
    yaxis: scoreAxis(0, { domain: [lost.length ? 0.08 : 0, 1] }),
    yaxis2: { domain: [0, 0.07], visible: false, fixedrange: true },
    key: [!view.trials.some(isActive) && "No trial here has it.", lost.length && keyed("×", "red", "diverged or failed")],
  };
}

const slicesKey = () => [
  ...cloudKey(view.leaders),
  repeatKey(),
  origins.size && "A child is drawn at its own values, though its score owes much to its ancestors'.",
];
