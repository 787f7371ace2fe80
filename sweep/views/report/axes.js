// Axes and their ticks. Plotly's own ticks are bare digits on a short log axis, or run together.
"use strict";

// Plotly reads a few HTML tags in any text.
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const steps = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);

// Shortened in the middle, since long names tend to share their starts.
function label(text, length = 22) {
  const [letters, start] = [[...text], Math.floor(length / 3)];
  return plain(letters.length > length ? [...letters.slice(0, start), "…", ...letters.slice(start + 1 - length)].join("") : text);
}

function evenTicks(low, high, most, isWhole) {
  if (!(high - low > 1e-12 * Math.abs(high))) return [];
  const decade = 10 ** Math.floor(Math.log10((high - low) / most));
  const multiples = (step) => steps(Math.ceil(low / step), Math.floor(high / step)).map((count) => Number((count * step).toPrecision(15)));
  return [1, 2, 5, 10, 20].map((factor) => multiples(Math.max(factor * decade, isWhole ? 1 : 0))).find((ticks) => ticks.length <= most);
}

// At most `most` round values from `low` to `high`.
function roundTicks(low, high, most, { isLog, isWhole }) {
  if (!isLog || high < 8 * low) return evenTicks(low, high, most, isWhole);
  const powers = steps(Math.floor(Math.log10(low)), Math.ceil(Math.log10(high)));
  const ticks = (factors) => powers.flatMap((power) => factors.map((f) => Number(`${f}e${power}`))).filter((t) => low <= t && t <= high);
  const decades = ticks([1]);
  const fewest = decades.filter((_, index) => index % Math.ceil(decades.length / most) === 0);
  return [ticks([1, 2, 5]), ticks([1, 3])].find((each) => each.length <= most) ?? fewest;
}

// Ticks with their texts, as many as fit along `pixels`. A scale of few values has `only` those.
function fittedTicks(low, high, pixels, scale, isLevel) {
  const only = scale.only?.filter((value) => low <= value && value <= high);
  for (let most = Math.min(Math.max(Math.floor(pixels / 28), 3), 8); ; most--) {
    const round = only?.length <= most ? only : roundTicks(low, high, most, scale);
    const values = round.length > (round === only || scale.isWhole ? 0 : 1) ? round : [...new Set([low, high])];
    const texts = formatApart(values, 4);
    const along = scale.isLog ? Math.log : Number;
    const gaps = values.slice(1).map((value, i) => (pixels * (along(value) - along(values[i]))) / (along(high) - along(low)));
    const needed = (i) => (isLevel ? 3.8 * (texts[i].length + texts[i + 1].length) + 8 : 14);
    if (most <= 2 || gaps.every((gap, i) => gap >= needed(i))) return { values, texts };
  }
}

// Losses often span decades, which would flatten all the good trials into one line.
function spansDecades(values) {
  const ordered = sorted(values);
  return ordered[0] > 0 && ordered.at(-1) > 30 * ordered[0] && ordered.at(-1) > 5 * ordered[ordered.length >> 1];
}

// A column's scale comes from all the trials, so that filtering never changes it under a zoom.
function scaleOf(column) {
  if (column.scale) return column.scale;
  const values = sorted([...new Set(column.values)]);
  const only = column.role === "parameter" && values.length <= 8 ? values : undefined;
  return (column.scale = { isLog: column.log ?? spansDecades(column.values), isWhole: values.every(Number.isInteger), only });
}

// An axis of numbers. `drawing.js` gives it its ticks, once it knows the chart's size and zoom.
const numberAxis = (title, scale, more) => ({ title: { text: label(title, 30), standoff: 8 }, type: scale.isLog ? "log" : "linear", scale, ...more });
const countAxis = (title, more) => numberAxis(title, { isWhole: true }, more);
