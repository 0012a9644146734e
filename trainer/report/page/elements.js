// What the page is built of. Users' names only ever become text nodes, never markup.

const PALETTE = ["#2563c9", "#e07b18", "#17915a", "#c73e5a", "#7a52c7", "#0e9bb0",
                 "#94662e", "#d25fb4", "#6b7686", "#99a314", "#163a7a", "#f0a9a0"];
const colorOf = (index) => PALETTE[index % PALETTE.length];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const element = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const box = (classes, ...children) => element("div", {class: classes}, children);
const note = (...text) => element("p", {class: "note"}, text);
const card = (title, ...children) => box("card", title && element("h3", {}, title), children);
const swatch = (color) => element("span", {class: "swatch", style: `background: ${color}`});
const tile = (label, value, ...details) =>
  box("card", note(label), box("figure", value), details.map((text) => text && note(text)));

/** The first `textColumns` hold names, and the others numbers. A narrow screen omits `minor` ones. */
function table(headings, rows, textColumns = 1, minor = []) {
  const cell = (tag) => (content, column) => {
    const node = element(tag, {}, content);
    if (minor.includes(column)) node.classList.add("minor");
    if (column < textColumns) {
      node.classList.add("text");
      node.title = node.textContent;
    }
    return node;
  };
  return box("scroll", element("table", {},
    element("thead", {}, element("tr", {}, headings.map(cell("th")))),
    element("tbody", {}, rows.map((row) => element("tr", {}, row.map(cell("td")))))));
}

function shorten(text, most) {
  const letters = [...text];
  return letters.length > most ? letters.slice(0, most - 1).join("") + "…" : text;
}

const whole = (value) => value.toLocaleString("en-US");
const counted = (count, one, many = one + "s") => `${whole(count)} ${count === 1 ? one : many}`;
const percent = (share) => Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "–";
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const distinct = (values) => [...new Set(values)];

function number(value) {
  if (!Number.isFinite(value)) return "–";
  if (Math.abs(value) >= 1e9) return value.toExponential(3);
  if (Number.isInteger(value) || Math.abs(value) >= 1e4) return whole(Math.round(value));
  return Math.abs(value) < 1e-4 ? value.toExponential(2) : value.toPrecision(4);
}

function duration(seconds) {
  if (seconds < 1) return `${(1000 * seconds).toFixed(seconds < 0.01 ? 2 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.color = "#5d6878";
Chart.defaults.borderColor = "#eceff3";
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;

/** Chart.js measures a canvas, so each is drawn once it is in the document. */
const undrawn = [];

function drawPlots() {
  for (const [canvas, config] of undrawn.splice(0)) new Chart(canvas, config);
}

/** Replaces what `container` shows, and lets go of the plots that were in it. */
function redraw(container, ...children) {
  for (const canvas of container.querySelectorAll("canvas")) Chart.getChart(canvas)?.destroy();
  container.replaceChildren();
  fill(container, {}, children);
  drawPlots();
}

/** A point is {x, y} and may have a `text` for its tooltip. A line with no label has no legend. */
const line = (label, color, data, look = {}) => ({
  label: shorten(label, 44), data, borderColor: color, backgroundColor: color,
  borderWidth: 2, pointRadius: data.length <= 30 ? 2.5 : 0, ...look,
});

const axis = (title, settings = {}) =>
  ({type: "linear", title: {display: Boolean(title), text: title}, ...settings});

/** Chart.js's own would take its room from the plot. A click hides a line. */
function legendOf(canvas, datasets) {
  return box("legend", datasets.map(({label, borderColor}, index) => {
    const button = element("button", {"aria-pressed": true}, swatch(borderColor), label);
    button.addEventListener("click", () => {
      const chart = Chart.getChart(canvas);
      chart.setDatasetVisibility(index, !chart.isDatasetVisible(index));
      button.ariaPressed = chart.isDatasetVisible(index);
      chart.update();
    });
    return label && button;
  }));
}

function plot(description, datasets, x, y) {
  const canvas = element("canvas", {role: "img", "aria-label": description});
  const callbacks = {
    title: ([item]) => item?.raw.text ?? "",
    label: ({dataset, raw}) => ` ${dataset.label || description}: ${number(raw.y)}`,
  };
  undrawn.push([canvas, {
    type: "line",
    data: {datasets},
    options: {
      scales: {x, y},
      interaction: {mode: "nearest", intersect: false},
      plugins: {
        legend: {display: false},
        tooltip: {callbacks, filter: (item) => item.raw.text},
      },
    },
  }]);
  return [box("plot", canvas), legendOf(canvas, datasets)];
}
