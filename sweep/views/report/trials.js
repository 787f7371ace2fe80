// The trials, which of them the filter lets through, and their table. Text goes in as textContent.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const withRole = (role) => data.columns.filter((column) => column.role === role);
const [objectives, parameters] = [withRole("objective"), withRole("parameter")];
const [everyTrial, statuses, scores] = [...data.columns.slice(0, 2), objectives[0]].map((c) => c.values);
const places = new Map(data.order.map((trial, place) => [trial, place]));
const bestFirst = [...data.order, ...everyTrial.filter((trial) => !places.has(trial))];
const view = { trials: bestFirst, chosen: null, sort: null, direction: 1, page: 0 };
const PAGE_ROWS = 20;

function format(value, digits = 4) {
  if (typeof value !== "number") return value ?? "";
  if (Number.isInteger(value) && Math.abs(value) < 1e9) return String(value);
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  return size < 1e-4 || size >= 1e9 ? rounded.toExponential() : String(rounded);
}

const COMPARISONS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "=": (a, b) => a === b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
};
const TERM = /("[^"]*"|[^\s<>=!]+)\s*([<>=!]=|[<>=])\s*("[^"]*"|\S*)|\S+/g;
const unquoted = (text) => text.replace(/^"(.*)"$/, "$1");
const quoted = (text) => (/[\s<>=!]/.test(text) ? `"${text}"` : text);

// `lr<0.01` compares a column. Any other word is looked for in the trial's text.
function parseTerm([whole, name, operator, operand]) {
  const column = name && data.columns.find((c) => c.name === unquoted(name));
  if (!column) {
    const word = whole.toLowerCase();
    const texts = data.columns.filter((c) => c.is_text || c.name === "trial");
    return (trial) => texts.some((c) => String(c.values[trial] ?? "").toLowerCase().includes(word));
  }
  if (operand === "") return () => true;
  const wanted = column.is_text ? unquoted(operand) : Number(operand);
  return (trial) => column.values[trial] !== null && COMPARISONS[operator](column.values[trial], wanted);
}

function applyFilter(text) {
  const tests = [...text.matchAll(TERM)].map(parseTerm);
  view.trials = bestFirst.filter((trial) => tests.every((test) => test(trial)));
  view.page = 0;
  const counts = `${view.trials.length.toLocaleString()} of ${everyTrial.length.toLocaleString()}`;
  byId("filter-note").textContent = tests.length ? `${counts} trials match` : "";
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function sortedTrials() {
  if (!view.sort) return view.trials;
  const { values } = view.sort;
  return [...view.trials].sort((a, b) => {
    const [x, y] = [values[a], values[b]];
    if (x === null || y === null) return (x === null) - (y === null);
    return view.direction * ((x > y) - (x < y));
  });
}

function headerCell(column) {
  const onclick = () => {
    view.direction = view.sort === column ? -view.direction : 1;
    Object.assign(view, { sort: column, page: 0 });
    drawTable();
  };
  const cell = element("th", { className: column.is_text ? "" : "numeric" }, element("button", { onclick }, column.name));
  if (view.sort === column) cell.ariaSort = view.direction > 0 ? "ascending" : "descending";
  return cell;
}

function bodyCell(column, trial) {
  const value = column.values[trial];
  if (column.values === statuses) return element("td", {}, element("span", { className: `status ${value}` }, value));
  const className = `${column.role} ${column.is_text ? "" : "numeric"}`;
  return element("td", { className, title: value ?? "" }, format(value, column.role === "objective" ? 5 : 4));
}

function drawTable() {
  const trials = sortedTrials();
  const first = view.page * PAGE_ROWS;
  const shown = trials.slice(first, first + PAGE_ROWS);
  const row = (trial) => {
    const properties = { className: trial === view.chosen ? "chosen" : "", onclick: () => choose(trial) };
    return element("tr", properties, ...data.columns.map((column) => bodyCell(column, trial)));
  };
  byId("table").tHead.replaceChildren(element("tr", {}, ...data.columns.map(headerCell)));
  byId("table").tBodies[0].replaceChildren(...shown.map(row));
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_ROWS >= trials.length;
  const range = `${first + 1} to ${first + shown.length} of ${trials.length.toLocaleString()}.`;
  const hint = view.chosen === null
    ? "Click a row to mark its trial in the charts."
    : `Trial ${view.chosen} is in trials/${data.folders[view.chosen]}`;
  byId("table-note").textContent = shown.length ? `${range} ${hint}` : "No trials.";
}
