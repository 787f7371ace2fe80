// Learning curves, and the lineage of a population's best trial.
"use strict";

const MOST_CURVES = 300;

// One trial's own [epoch, value] pairs. curves.py describes the packing.
function reported(trial, metric) {
  const epochs = data.curves.epochs[data.curves.schedule[trial]];
  const bytes = new DataView(Uint8Array.from(atob(data.curves.values[trial]), (letter) => letter.charCodeAt(0)).buffer);
  const isWide = bytes.byteLength === 8 * data.curves.metrics.length * epochs.length;
  const at = (index) => (isWide ? bytes.getFloat64(8 * index, true) : bytes.getFloat32(4 * index, true));
  const pairs = epochs.map((epoch, row) => [epoch, at(metric * epochs.length + row)]);
  return pairs.filter(([, value]) => Number.isFinite(value));
}

// What a child took over from its ancestors, as far back as `generations`.
function inherited(trial, metric, generations) {
  const origin = origins.get(trial);
  if (!origin || !generations) return [];
  const line = [...inherited(origin.parent, metric, generations - 1), ...reported(origin.parent, metric)];
  return line.filter(([epoch]) => epoch <= origin.epoch);
}

const wholeCurve = (trial, metric) => [...inherited(trial, metric, Infinity), ...reported(trial, metric)];
const forkedCurve = (trial, metric) => [...inherited(trial, metric, 1).slice(-1), ...reported(trial, metric)];

// Many lines as one trace, which draws far faster than a trace each.
function strands(trials, path, line, more) {
  const trace = { x: [], y: [], customdata: [], text: [], mode: "lines", hoverinfo: "text", line, ...more };
  for (const trial of trials) {
    for (const [x, y] of [...path(trial), [null, null]]) {
      trace.x.push(x);
      trace.y.push(y);
      trace.customdata.push(trial);
      trace.text.push(describe(trial));
    }
  }
  return trace;
}

function backdrop(trials, metric) {
  const [shown, color] = [thinned(trials, MOST_CURVES), colour("grey")];
  const path = (trial) => forkedCurve(trial, metric);
  const stubs = shown.filter((trial) => path(trial).length === 1);
  return [
    strands(shown, path, { color, width: 1 }, { opacity: view.chosen.size ? 0.3 : 0.5 }),
    strands(stubs, path, {}, { mode: "markers", marker: { size: 3, color } }),
  ];
}

// One trial's line, with a dot at the epoch that gave its score.
function highlighted(trial, hue, metric, pairs, isDashed, more) {
  const [color, name] = [colour(hueName(hue)), label(data.curves.metrics[metric])];
  const isScored = objectives[0].values[trial] !== null && !data.curves.returned.includes(trial);
  const size = pairs.map(([epoch]) => ((isScored && epoch === named("best_epoch").values[trial]) || pairs.length === 1 ? 8 : 0));
  return strands([trial], () => pairs, { color, width: isDashed ? 1.5 : 2.2, dash: isDashed ? "5px,4px" : "solid" }, {
    name: String(trial), mode: "lines+markers", marker: { color, size, opacity: 1, line: { width: isDashed ? 1.5 : 0 }, symbol: isDashed ? "circle-open" : "circle" },
    text: pairs.map(([epoch, value]) => `<b>Trial ${trial}</b>, epoch ${epoch}<br>${name}: ${format(value, 5)}`), ...more,
  });
}

const curveScales = new Map();

// As for a column, the filter and the choice have no say in it.
function curveScale(...metrics) {
  if (!curveScales.has(`${metrics}`)) {
    const values = metrics.flatMap((metric) => thinned(bestFirst, MOST_CURVES).flatMap((trial) => reported(trial, metric).map(([, y]) => y)));
    curveScales.set(`${metrics}`, { isLog: spansDecades(values) });
  }
  return curveScales.get(`${metrics}`);
}

function curves() {
  const { metrics, partners } = data.curves;
  const [first, second] = [byId("curves-metric").selectedIndex, byId("curves-beside").selectedIndex - 1];
  const hasSecond = second >= 0 && second !== first;
  // Training and validation share an axis. Any other pair may have nothing in common.
  const isPair = hasSecond && partners[first] === metrics[second];
  const pairs = featured();
  const lines = (metric, isDashed, more) => pairs.toReversed().map(([t, hue]) => highlighted(t, hue, metric, wholeCurve(t, metric), isDashed, more));
  const remark = (trial) => [
    !wholeCurve(trial, first).length && " (reported none)",
    data.curves.thinned.includes(trial) && " (thinned)",
    data.curves.returned.includes(trial) && ` (then returned ${format(objectives[0].values[trial], 5)})`,
  ].filter(Boolean).join("");
  return {
    traces: [...backdrop(view.trials, first), ...(hasSecond ? lines(second, true, { yaxis: isPair ? "y" : "y2" }) : []), ...lines(first, false)],
    xaxis: countAxis("epoch"),
    yaxis: numberAxis(metrics[first], isPair ? curveScale(first, second) : curveScale(first)),
    ...(hasSecond && !isPair && { yaxis2: numberAxis(metrics[second], curveScale(second), { overlaying: "y", side: "right", showgrid: false }) }),
    key: [
      ...pairs.map(([trial, hue]) => keyed("solid", hueName(hue), `trial ${trial}${remark(trial)}`)),
      keyed("solid", "grey", "others"),
      hasSecond && keyed("solid", "ink", metrics[first]),
      hasSecond && keyed("dashed", "ink", metrics[second]),
      keyed("●", "ink", "scored epoch"),
      pairs.some(([trial]) => origins.has(trial)) && "A child's line begins with its ancestors'.",
      shownOf(view.trials, MOST_CURVES),
    ],
  };
}

function lineage() {
  // An ancestor may have trained on, but the line goes only through what its child inherited.
  const lines = data.ancestors.map((trial, index) => {
    const until = origins.get(data.ancestors[index + 1])?.epoch ?? Infinity;
    return highlighted(trial, index, 0, forkedCurve(trial, 0).filter(([epoch]) => epoch <= until), false, { mode: "lines" });
  });
  // The best may be a rerun by `sweep confirm`, which trained the whole schedule by itself.
  const isRerun = !data.ancestors.includes(best);
  if (isRerun) lines.push(highlighted(best, lines.length, 0, reported(best, 0), true, { mode: "lines" }));
  const [epoch, score] = [named("best_epoch"), objectives[0]].map(valueIn);
  return {
    traces: [...backdrop(bestFirst, 0), ...lines, cloud([best], epoch, score).at(-1)],
    xaxis: countAxis("epoch"),
    yaxis: numberAxis(data.curves.metrics[0], curveScale(0)),
    key: [
      ...data.ancestors.map((trial, index) => keyed("solid", hueName(index), `trial ${trial}`)),
      isRerun && keyed("dashed", hueName(data.ancestors.length), `trial ${best}, which reran them`),
      keyed("★", "gold", "the best score"),
      keyed("solid", "grey", "others"),
    ],
  };
}
