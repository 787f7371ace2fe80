// The filter's language, which docs/viewing.md describes. A term that cannot be understood gets a
// `problem` and no `test`, so that the other terms still hold.
"use strict";

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"`;
const ITEM = String.raw`${QUOTED}|\[(?:\[[^\]]*\]|[^\]])*\]|\([^)]*\)|\{[^}]*\}|[^\s,]+`;
const OPERATOR = String.raw`\s*[<>=!]+\s*|\s+(?:not\s+)?in\s+`;
const TERM = new RegExp(String.raw`(${QUOTED}|[^\s<>=!]+)(${OPERATOR})((?:${ITEM})(?:,\s*(?:${ITEM}))*,?)?|${QUOTED}|\S+`, "g");
const ITEMS = new RegExp(ITEM, "g");
const ORDERINGS = new Map([["<", [-1]], ["<=", [-1, 0]], [">", [1]], [">=", [0, 1]]]);
const EQUALITIES = new Map([["=", true], ["==", true], ["in", true], ["!=", false], ["not in", false]]);
const INACTIVE = "inactive";

const quoted = (text) => (/[\s<>=!,"'[({]|\.\./.test(text) || text === INACTIVE ? `"${text.replace(/["\\]/g, "\\$&")}"` : text);
const unquoted = (text) => (/^(".*"|'.*')$/.test(text) ? text.slice(1, -1).replace(/\\(["\\])/g, "$1") : text);
const listed = (texts) => texts.slice(0, 8).join(", ") + (texts.length > 8 ? " and more" : "");

// Gives -1, 0 or 1 as a value is below, at or above the typed number, and NaN if it is no number.
// The value is rounded as the table shows it, unless more digits than that were typed.
function comparedWith(typed, column) {
  const typedDigits = typed.replace(/e.*|\D/gi, "").replace(/^0+/, "").length;
  const [digits, wanted] = [Math.max(column.digits, typedDigits), numberIn(typed)];
  return (value) => {
    const isNear = typeof value === "number" && Math.abs(value - wanted) < 0.01 * Math.abs(wanted); // rounding is slow
    return order(isNear ? rounded(value, digits) : numberIn(value), wanted);
  };
}

// The choice that `text` names, as the table shows it or as the sweep file writes it.
function choiceNamed(text, { choices = [], spellings = [] }) {
  const bare = (spelling) => spelling.replace(/[\s"']/g, "").toLowerCase();
  return choices[spellings.indexOf(text)] ?? choices.find((choice) => choice === unquoted(text)) ?? choices[spellings.map(bare).indexOf(bare(text))];
}

// The test of a value that one item of a list stands for, if it stands for any.
function itemTest(item, column) {
  if (item === INACTIVE && !column.choices?.includes(item)) return (value) => value === null;
  const choice = choiceNamed(item, column);
  if (choice !== undefined) return (value) => value === choice;
  const ends = unquoted(item).split("..");
  if (ends.length > 2 || !ends.every(isNumber)) return null;
  ends.sort((a, b) => order(numberIn(a), numberIn(b)));
  const [low, high] = [ends[0], ends.at(-1)].map((end) => comparedWith(end, column));
  return (value) => low(value) >= 0 && high(value) <= 0;
}

function equality(column, operand, isWanted) {
  let items = operand.match(ITEMS);
  if (items.length === 1 && !itemTest(items[0], column) && /^[[({].*[\])}]$/.test(operand)) {
    items = operand.slice(1, -1).match(ITEMS) ?? [];
  }
  const tests = items.map((item) => itemTest(item, column));
  const strange = items[tests.indexOf(null)];
  if (strange && !column.choices) return { problem: `${column.name} is a number, and ${strange} is not.` };
  return {
    test: (value) => tests.some((test) => test?.(value)) === isWanted,
    problem: strange && `${column.name} is never ${strange}. It can be ${listed(column.choices)}.`,
  };
}

function ordering(column, operand, signs) {
  if (column.choices && !column.choices.some(isNumber)) {
    return { problem: `${column.name} is text, so use = or != with ${listed(column.choices)}.` };
  }
  if (!isNumber(operand)) return { problem: `${operand} is not a number.` };
  const compare = comparedWith(operand, column);
  return { test: (value) => signs.includes(compare(value)) };
}

// The headline writes 64,000, which reads as a list too. In an equality it is one, unless a trial has that number.
function ungrouped(operand, operator, column) {
  if (column.choices || !/^-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/.test(operand)) return operand;
  const number = operand.replaceAll(",", "");
  return ORDERINGS.has(operator) || column.values.some(itemTest(number, column)) ? number : operand;
}

// A parameter or a metric gets a prefix if its name is taken, and the reader may have meant that one.
function namesakeNote(name) {
  const namesakes = ["param", "metric", "attr"].map((prefix) => `${prefix}_${name}`).filter(named);
  return namesakes.length ? `Besides ${name}, there is ${listed(namesakes)}.` : undefined;
}

function comparison(name, operator, operand) {
  const column = name === "score" ? objectives[0] : named(name);
  if (!column) {
    const names = ["score", ...new Set([...parameters, ...data.columns].map((each) => each.name))];
    const alike = names.filter((each) => each.toLowerCase().includes(name.toLowerCase()) || name.includes(each));
    const hint = alike.length ? `Did you mean ${listed(alike)}?` : `There are ${listed(names)}.`;
    return { problem: `There is no column ${name}. ${hint}` };
  }
  if (!ORDERINGS.has(operator) && !EQUALITIES.has(operator)) return { problem: `Use =, !=, <, <=, > or >= in place of ${operator}.` };
  if (!operand) return { column };
  const typed = ungrouped(operand, operator, column);
  const { test, problem } = ORDERINGS.has(operator)
    ? ordering(column, typed, ORDERINGS.get(operator))
    : equality(column, typed, EQUALITIES.get(operator));
  return { column, problem: problem || namesakeNote(name), test: test && ((trial) => test(column.values[trial])) };
}

function search(text) {
  if (/^(and|&&?|,)$/i.test(text)) return {};
  if (/^(or|\|\|?)$/i.test(text)) return { problem: "Every term must hold. For either of two values, write name=a,b." };
  const word = unquoted(text).toLowerCase();
  const found = data.columns.filter((column) => column.choices && column.role !== "hidden").map(({ values, choices }) => {
    return { values, having: new Set(choices.filter((choice) => choice.toLowerCase().includes(word))) };
  });
  const test = (trial) => String(trial) === word || found.some(({ values, having }) => having.has(values[trial]));
  if (everyTrial.some(test)) return { test };
  const isPlain = /^".*"$|^[\p{L}\p{N}_-]+$/u.test(text) && !named(text) && text !== "score";
  if (isPlain) return { test, problem: `No trial has the text ${text}.` };
  return { problem: "Compare a column with a value, as in score>0.5 or status=complete." };
}

function parseFilter(text) {
  return [...text.matchAll(TERM)].map(([whole, name, operator, operand]) => ({
    text: whole,
    ...(name ? comparison(unquoted(name), operator.trim().replace(/\s+/, " "), operand) : search(whole)),
  }));
}

function applyFilter() {
  view.terms = parseFilter(byId("filter").value);
  const tests = view.terms.flatMap((term) => term.test ?? []);
  view.trials = bestFirst.filter((trial) => tests.every((test) => test(trial)));
  view.leaders = [...new Set(view.trials.flatMap((trial) => leaderOf.get(trial) ?? []))];
  view.page = 0;
  const problems = view.terms.filter((term) => term.problem);
  byId("filter").ariaInvalid = problems.some((term) => !term.test);
  byId("filter-count").textContent = tests.length ? `${view.trials.length.toLocaleString("en")} of ${counted(everyTrial.length, "trial")}` : "";
  byId("filter-note").textContent = problems.map(({ text, test, problem }) => (test ? problem : `Left out ${text}: ${problem}`)).join("\n");
}

// Puts `conditions`, such as ">=1", in place of what the filter said about this column.
function replaceTerms(column, conditions) {
  const others = view.terms.filter((term) => term.column !== column).map((term) => term.text);
  byId("filter").value = [...others, ...conditions.map((condition) => quoted(column.name) + condition)].join(" ");
}
