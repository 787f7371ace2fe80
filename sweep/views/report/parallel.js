// Parallel coordinates. The axes stand side by side, or lie one above another where that has no room.
"use strict";

const [MOST_LINES, SHADES, PIXELS_BETWEEN, PIXELS_ABOVE] = [400, 6, 115, 58];

// A rail is one axis, along which a value's `place` runs from 0 to 1. `conditions` gives the filter's
// words for a stretch of it, as a list of items and perhaps a pair of bounds.
function choiceRail(column) {
  const { choices } = column;
  const place = (value) => (choices.indexOf(value) + 0.5) / choices.length;
  const ticks = (pixels, isLevel) => {
    const values = choices.filter((_, index) => index % Math.ceil((choices.length * (isLevel ? 40 : 16)) / pixels) === 0);
    return { values, texts: values.map((value) => label(value, isLevel ? Math.floor(pixels / values.length / 7.5) : 13)) };
  };
  return { column, place, ticks, within: (low, high) => ({ items: choices.filter((c) => low <= place(c) && place(c) <= high).map(quoted) }) };
}

function numberRail(column) {
  const [scale, values] = [scaleOf(column), sorted(leaders.map(valueIn(column)))];
  const [least, most] = [values[0], values.at(-1)];
  const [forth, back] = scale.isLog ? [Math.log, Math.exp] : [Number, Number];
  const [start, span] = [forth(least), forth(most) - forth(least)];
  const place = (value) => (span ? (forth(value) - start) / span : 0.5);
  const within = (low, high) => {
    if (!values.length || high < 0 || low > 1) return { items: [] };
    const inner = formatApart([low, high].map((end) => back(start + end * span)), Math.min(column.digits, digitsWithin(least, most) + 1));
    // An end is written as the table shows it, or else rounding could leave its trial out.
    return { items: [], bounds: [low > 0 && span ? inner[0] : format(least, column.digits), high < 1 && span ? inner[1] : format(most, column.digits)] };
  };
  const ticks = (pixels, isLevel) => (values.length ? fittedTicks(least, most, pixels, scale, isLevel) : { values, texts: [] });
  return { column, place, ticks, within };
}

const rails = [...parameters, ...rankedBy].map((column) => ({
  ...(column.choices ? choiceRail(column) : numberRail(column)),
  hasInactive: leaders.some((leader) => column.values[leader] === null),
}));
const areRailsLevel = () => byId("parallel").clientWidth < PIXELS_BETWEEN * rails.length;
// Where trials that lack the parameter are drawn: before the rail's start, clear of its first tick.
const inactivePlace = () => (areRailsLevel() ? -0.25 : -0.14);

// Makes the filter keep what a drag covered, in place of what it said about that rail.
function brush({ x, y }) {
  const [along, across] = areRailsLevel() ? [x, y] : [y, x];
  const rail = rails[Math.min(Math.max(Math.round((across[0] + across[1]) / 2), 0), rails.length - 1)];
  const [low, high] = sorted(along);
  const { items, bounds } = rail.within(low, high);
  if (rail.hasInactive && low <= inactivePlace() + 0.03 && high >= inactivePlace() - 0.03) items.push(INACTIVE);
  if (items.length) replaceTerms(rail.column, [`=${[...(bounds ? [bounds.join("..")] : []), ...items]}`]);
  else replaceTerms(rail.column, bounds ? [`>=${bounds[0]}`, `<=${bounds[1]}`] : []);
}

function parallel(width) {
  const [isLevel, last] = [areRailsLevel(), rails.length - 1];
  const at = (index, place) => (isLevel ? [place, index] : [index, place]);
  const placeOf = ({ column, place }, trial) => (column.values[trial] === null ? inactivePlace() : place(column.values[trial]));
  const path = (trial) => rails.map((rail, index) => at(index, placeOf(rail, trial)));

  const shown = thinned(view.leaders, MOST_LINES);
  const shade = (index) => Math.floor(Math.sqrt(index / shown.length) * SHADES);
  const traces = steps(0, SHADES - 1).reverse().map((level) => {
    const line = { color: colour(`shade-${level}`), width: level || shown.length > 100 ? 1 : 2 };
    return strands(shown.filter((_, index) => shade(index) === level), path, line, { opacity: view.chosen.size ? 0.35 : 0.85 });
  });
  for (const [trial, hue] of view.chosen) traces.push(strands([trial], path, { color: colour(hueName(hue)), width: 3 }));
  // Plotly offers box selection only on a chart that has markers.
  traces.push({ x: [0], y: [0], mode: "markers", marker: { opacity: 0 }, hoverinfo: "skip" });

  const margin = isLevel ? 28 / width : 0.05;
  const along = [(rails.some((rail) => rail.hasInactive) ? inactivePlace() - 0.02 : 0) - margin * 1.3, 1 + margin * (isLevel ? 1.3 : 3.5)];
  const across = isLevel ? [last + 0.45, -0.5] : [-0.65, last + 0.5];
  const pixels = (isLevel ? width - 16 : 250) / (along[1] - along[0]);
  const words = (index, place, text, more) => {
    const [x, y] = at(index, place);
    return { x, y, text, showarrow: false, font: { size: 11 }, bgcolor: colour("veil"), borderpad: 0, ...more };
  };
  const beside = isLevel ? { yanchor: "top", yshift: -2 } : { xanchor: "right", xshift: -3 };
  const annotations = rails.flatMap((rail, index) => {
    const { values, texts } = rail.ticks(pixels, isLevel);
    const name = `<b>${label(rail.column.name, Math.floor((isLevel ? width : width / (last + 1.15)) / 8.5))}</b>`;
    return [
      isLevel ? words(index, along[0], name, { xanchor: "left", yanchor: "bottom", yshift: 5 }) : words(index, 1.12, name),
      ...values.map((value, i) => words(index, rail.place(value), texts[i], beside)),
      ...(rail.hasInactive ? [words(index, inactivePlace(), INACTIVE, beside)] : []),
    ];
  });
  const stroke = (index, from, to, line, more) => {
    const [[x0, y0], [x1, y1]] = [at(index, from), at(index, to)];
    return { type: "line", x0, y0, x1, y1, line, ...more };
  };
  // A band on each filtered rail spans the values that pass.
  const bands = rails.flatMap((rail, index) => {
    const tests = view.terms.filter((term) => term.column === rail.column).flatMap((term) => term.test ?? []);
    const passing = tests.length ? sorted(leaders.filter((t) => tests.every((test) => test(t))).map((t) => placeOf(rail, t))) : [];
    return passing.length ? [stroke(index, passing[0] - 0.02, passing.at(-1) + 0.02, { color: colour("gold"), width: 7 }, { opacity: 0.6 })] : [];
  });
  const [xaxis, yaxis] = (isLevel ? [along, across] : [across, along]).map((range) => ({ visible: false, fixedrange: true, range }));
  return {
    traces, annotations, xaxis, yaxis,
    shapes: [...rails.map((_, index) => stroke(index, 0, 1, { color: colour("faint"), width: 1 })), ...bands],
    dragmode: "select",
    selectdirection: "d", // or else a narrow drag selects the whole width
    selections: [],
    key: [
      keyed("solid", "shade-0", "ranked high"), keyed("solid", "shade-4", "ranked low"), shownOf(view.leaders, MOST_LINES),
      element("span", { className: "for-mouse" }, "Drag along an axis to filter."),
    ],
  };
}

// Level rails need a chart as tall as they are many.
function sizeParallel() {
  if (byId("parallel")) byId("parallel").style.height = areRailsLevel() ? `${PIXELS_ABOVE * rails.length + 20}px` : "";
}
