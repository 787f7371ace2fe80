// The study's data, what the reader has chosen of it, and how its values are written.
// Throughout, a trial is its number, and users' text goes into the page as text nodes only.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const everyTrial = [...data.folders.keys()];
const sorted = (values) => values.filter((value) => value !== null).sort((a, b) => a - b);

// The number that a value is or spells, or else NaN.
function numberIn(value) {
  if (typeof value === "number" || /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(value)) return Number(value);
  return /^[-+]?\.?inf$/i.test(value) ? (value[0] === "-" ? -Infinity : Infinity) : NaN;
}

const isNumber = (value) => !Number.isNaN(numberIn(value));
const order = (a, b) => (a === b ? 0 : a < b ? -1 : a > b ? 1 : NaN);

// Four digits, and more for each that the ends of the range share.
const digitsWithin = (low, high) => 4 + (high > low ? Math.max(Math.floor(Math.log10(Math.max(-low, high) / (high - low))), 0) : 0);

// Measurements are rounded. Values that someone wrote, such as 0.99999 or a seed, are shown in full.
function digitsOf({ role, choices, values }) {
  if (["objective", "mean", "confirmed"].includes(role)) return 5;
  if (choices || role === "metric") return 4;
  const numbers = sorted([...new Set(values)]);
  if (numbers.every(Number.isSafeInteger)) return 16;
  return numbers.every((n) => Number(n.toPrecision(10)) === Number(n.toPrecision(14))) ? 10 : digitsWithin(numbers[0], numbers.at(-1));
}

// columns.py describes the packing that this undoes.
for (const column of data.columns) {
  const values = column.choices ? column.values.map((place) => column.choices[place] ?? null) : column.values;
  column.values = values.length === 1 ? everyTrial.map(() => values[0]) : values;
  column.digits = digitsOf(column);
}

const withRole = (...roles) => data.columns.filter((column) => roles.includes(column.role));
const named = (name) => data.columns.find((column) => column.name === name);
const [objectives, parameters, means, confirmed] = ["objective", "parameter", "mean", "confirmed"].map((role) => withRole(role));
const statuses = named("status").values;
const origins = new Map(data.branches.map(([child, parent, epoch]) => [child, { parent, epoch }]));

// Configurations are what is ranked, so charts draw those: each under the number of the trial that
// stands for it, at the mean of its repeats.
const rankedBy = means.length ? means : objectives;
const leaders = data.groups.map(([leader]) => leader);
const leaderOf = new Map(data.groups.flatMap((group) => group.map((trial) => [trial, group[0]])));
const places = new Map(leaders.slice(0, data.ranked).map((leader, place) => [leader, place]));
const best = data.ranked ? leaders[0] : null;
const bestFirst = [...leaderOf.keys(), ...everyTrial.filter((trial) => !leaderOf.has(trial))];

// Why a trial ranks behind the others whatever its score, or null.
const handicaps = new Map(Object.entries(data.handicaps).flatMap(([reason, trials]) => trials.map((trial) => [trial, reason])));
const handicap = (trial) => handicaps.get(trial) ?? null;

const view = {
  terms: [], // of the filter
  trials: bestFirst, // those that the filter keeps
  leaders, // of those trials' configurations
  chosen: new Map(), // each chosen trial's colour, by its place in the palette
  sort: null,
  direction: 1,
  page: 0,
};

// The trials to compare, each with its colour: the chosen ones, or until then the leaders.
function featured() {
  if (view.chosen.size) return [...view.chosen];
  const kept = new Set(view.trials);
  return view.trials.filter((t) => leaderOf.get(t) === t || !kept.has(leaderOf.get(t))).slice(0, 3).map((t, hue) => [t, hue]);
}

const HUES = 8;
const hueName = (hue) => `hue-${hue % HUES}`;

// Rounds as the headline and the terminal do: whole digits all stay, and an exact half goes to even.
function rounded(value, digits) {
  if ((Number.isInteger(value) && Math.abs(value) < 1e9) || digits >= 16) return value;
  const kept = Math.abs(value) < 1e9 ? Math.max(digits, String(Math.trunc(Math.abs(value))).length) : digits;
  const isHalfAboveEven = /[02468]50{30}(e|$)/.test(value.toExponential(kept + 30).replace(".", ""));
  return Number((isHalfAboveEven ? value * (1 - 1e-15) : value).toPrecision(kept));
}

function format(value, digits = 4) {
  if (typeof value !== "number") return value ?? "";
  const shown = rounded(value, digits);
  const [power, size] = [shown.toExponential(), Math.abs(shown)];
  return size && (size < 1e-4 || (size >= 1e9 && power.length <= String(shown).length)) ? power : String(shown);
}

// The values in as many digits as tell them apart.
function formatApart(values, digits) {
  const texts = values.map((value) => format(value, digits));
  return new Set(texts).size === new Set(values).size || digits >= 17 ? texts : formatApart(values, digits + 1);
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// An entry of a chart's key: a symbol or a "solid" or "dashed" line, in a colour of the style sheet.
function keyed(symbol, colour, meaning) {
  const look = { style: `color: var(--${colour})`, ariaHidden: "true" };
  const isLine = symbol.length > 1;
  return element("span", {}, isLine ? element("b", { ...look, className: symbol }) : element("b", look, symbol), ` ${meaning}`);
}
