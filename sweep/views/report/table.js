// The table of all trials, and the one that compares a few.
"use strict";

const PAGE_ROWS = 20;
const tabled = data.columns.filter((column) => !["fixed", "hidden"].includes(column.role));
const longest = named("epochs").values.reduce((a, b) => Math.max(a, b), data.budget ?? 1);
const MAIN_FACTS = ["status", "epochs", "seed", "fold", "feasible", "error"];
const ALWAYS_SHOWN = 4; // columns: the trial, its status, its epochs and its score

function sortedTrials() {
  if (!view.sort) return view.trials;
  // Numbers come before text, even in a column that has both, and empty cells always come last.
  const keys = view.sort.values.map((value) => (value === null ? [2] : isNumber(value) ? [0, numberIn(value)] : [1, value]));
  return [...view.trials].sort((a, b) => {
    const [[kind, x], [otherKind, y]] = [keys[a], keys[b]];
    return (kind === 2) - (otherKind === 2) || view.direction * (kind - otherKind || order(x, y));
  });
}

// Lets a long name wrap between its words.
const breakable = (name) => (name.length < 13 ? [name] : name.match(/[^_./-]{1,12}[_./-]?|./gsu).flatMap((part) => [part, element("wbr", {})]));

function headerCell(column, index) {
  const button = element("button", { id: `sort-${index}`, onclick: () => sortBy(column) }, ...breakable(column.name));
  const cell = element("th", { className: column.choices ? "" : "numeric" }, button);
  if (view.sort === column) cell.ariaSort = view.direction > 0 ? "ascending" : "descending";
  return cell;
}

function trialCell(trial) {
  const box = element("input", { type: "checkbox", id: `choose-${trial}`, checked: view.chosen.has(trial), ariaLabel: `Compare trial ${trial}` });
  return element("td", { className: trial === best ? "trial starred" : "trial" }, box, String(trial));
}

// A bar under the number shows which part of the budget the trial trained.
function epochsCell(trial) {
  const [from, to] = [origins.get(trial)?.epoch ?? 0, named("epochs").values[trial]];
  const style = `--from: ${(100 * from) / longest}%; --to: ${(100 * to) / longest}%`;
  const title = `${from ? `Began after epoch ${from}. ` : ""}Reached epoch ${to} of ${longest}.`;
  return element("td", { className: "numeric" }, element("span", { className: "epochs", style, title }, String(to)));
}

function bodyCell(column, trial) {
  const value = column.values[trial];
  if (column.name === "trial") return trialCell(trial);
  if (column.name === "epochs" && longest > 1) return epochsCell(trial);
  if (column.name === "status") return element("td", {}, element("span", { className: `status ${value}` }, value));
  const className = `${rankedBy.includes(column) ? "ranked" : ""} ${column.choices ? "" : "numeric"}`;
  return element("td", { className, title: value ?? "" }, format(value, column.digits));
}

function bodyRow(trial) {
  const row = element("tr", { onclick: () => choose(trial, `choose-${trial}`) }, ...tabled.map((column) => bodyCell(column, trial)));
  if (view.chosen.has(trial)) Object.assign(row, { className: "chosen", style: `--hue: var(--${hueName(view.chosen.get(trial))})` });
  return row;
}

// Leaves out the last columns if they do not fit, unless the reader has asked for them all.
function fitColumns(table) {
  table.style.width = "0"; // so that each column takes only what it needs
  const edge = table.getBoundingClientRect().left + table.parentNode.clientWidth;
  const fitting = Math.max([...table.rows[0].cells].filter((cell) => cell.getBoundingClientRect().right <= edge).length, ALWAYS_SHOWN);
  table.style.width = "";
  byId("more").hidden = fitting >= tabled.length;
  byId("more-note").textContent = `Show ${counted(tabled.length - fitting, "more column")}`;
  if (byId("all-columns").checked) return;
  for (const row of table.rows) [...row.cells].slice(fitting).forEach((cell) => (cell.hidden = true));
}

function drawTable() {
  const [table, trials, first] = [byId("table"), sortedTrials(), view.page * PAGE_ROWS];
  const shown = trials.slice(first, first + PAGE_ROWS);
  table.tHead.replaceChildren(element("tr", {}, ...tabled.map(headerCell)));
  table.tBodies[0].replaceChildren(...shown.map(bodyRow));
  fitColumns(table);
  // Not `disabled`, which would take the keyboard's focus away on the last page.
  byId("previous").ariaDisabled = first === 0;
  byId("next").ariaDisabled = first + PAGE_ROWS >= trials.length;
  const range = `${first + 1} to ${first + shown.length} of ${trials.length.toLocaleString("en")}`;
  byId("table-note").textContent = shown.length ? range : "No trials.";
}

function comparisonHeader([trial, hue]) {
  const name = keyed(trial === best ? "★" : "●", hueName(hue), `Trial ${trial}`);
  const remove = element("button", { ariaLabel: `Take trial ${trial} out`, onclick: () => choose(trial, "clear") }, "×");
  return element("th", { scope: "col" }, name, view.chosen.size ? remove : "");
}

function comparisonRow(column, pairs) {
  const values = pairs.map(([trial]) => column.values[trial]);
  const isParameter = ["parameter", "derived", "fixed"].includes(column.role);
  const texts = formatApart(values, column.digits);
  const cells = values.map((value, i) => {
    const look = { className: typeof value, title: value ?? "", style: `--hue: var(--${hueName(pairs[i][1])})` };
    return element("td", look, value === null ? (isParameter ? INACTIVE : "–") : texts[i]);
  });
  const className = isParameter ? "differs" : rankedBy.includes(column) ? "ranked" : "";
  return element("tr", { className }, element("th", { scope: "row" }, ...breakable(column.name)), ...cells);
}

function drawComparison() {
  const pairs = featured();
  const trials = pairs.map(([trial]) => trial);
  const isSet = (column) => trials.some((trial) => column.values[trial] !== null);
  const differs = (column) => trials.length === 1 || trials.some((trial) => column.values[trial] !== column.values[trials[0]]);
  const settings = withRole("parameter", "derived", "fixed").filter(isSet);
  const everyFact = [...withRole("fact", "metric").slice(1), { name: "folder", values: data.folders }];
  const facts = everyFact.filter((column) => isSet(column) && (byId("all-facts").checked || MAIN_FACTS.includes(column.name)));
  const behind = [{ name: "ranks behind", values: everyTrial.map(handicap) }].filter(isSet);
  const rows = [...means, ...objectives, ...confirmed, ...behind, ...settings.filter(differs), ...facts].map((column) => comparisonRow(column, pairs));
  const header = element("tr", {}, element("td", {}), ...pairs.map(comparisonHeader));
  const table = Object.assign(byId("differences"), { className: "" });
  table.replaceChildren(...(trials.length ? [header, ...rows] : []));
  if (table.offsetWidth > table.parentNode.clientWidth) table.className = "wrapped";
  const unchosen = places.has(leaderOf.get(trials[0])) ? "The leading trials" : "The first trials";
  byId("comparison-title").textContent = view.chosen.size ? counted(trials.length, "chosen trial") : unchosen;
  byId("clear").ariaDisabled = !view.chosen.size;
  const shared = settings.filter((column) => !differs(column)).map((column) => `${column.name} ${format(column.values[trials[0]], column.digits)}`);
  byId("comparison-note").textContent = [
    trials.length > 1 ? (settings.some(differs) ? "Shaded parameters differ." : "No parameter differs.") : "",
    shared.length ? `The same in each: ${shared.join(", ")}.` : "",
    view.chosen.size ? "" : "Choose rows of the table, or points of a chart, to compare others.",
  ].join(" ");
}
