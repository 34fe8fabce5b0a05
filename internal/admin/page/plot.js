// History and its plots. The node keeps no history: it starts when the page opens.
import { byID } from "./dom.js";
import { clock } from "./format.js";

const kept = 900; // seconds, the longest span on offer
const gap = 6; // seconds without a sample that break a line

const histories = new Map();
const plots = new Set();
let now = 0;

// Starts a round of samples, and forgets what is too old to show.
export function advance() {
  now = Date.now() / 1000;
  for (const [key, columns] of histories) {
    // Samples from the future mean that the clock was set back.
    const first = columns[0].at(-1) > now ? -1 : columns[0].findIndex((time) => time >= now - kept);
    if (first < 0) histories.delete(key);
    else for (const column of columns) column.splice(0, first);
  }
}

// Adds a sample, and returns the key's history: a column of times, and one for each value.
export function record(key, values) {
  if (!histories.has(key)) histories.set(key, [[], ...values.map(() => [])]);
  const columns = histories.get(key);
  const push = (sample) => sample.forEach((value, i) => columns[i].push(value));
  const since = now - columns[0].at(-1);
  if (since > gap) push([now - since / 2, ...values.map(() => null)]);
  if (since !== 0) push([now, ...values]);
  return columns;
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// A plot of lines, each {colour, fill, dash, width}. It calls show with the values under
// the pointer, or else the latest.
export class Plot {
  #element; #chart; #show; #columns = [[]];

  constructor(element, { lines, format, least, show }) {
    this.#element = element;
    this.#show = show;
    const axis = { stroke: () => colour("soft"), font: `10px ${getComputedStyle(element).fontFamily}`, ticks: { show: false }, gap: 4 };
    this.#chart = new uPlot({
      ...this.#size(),
      padding: [8, 2, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false }, sync: { key: "all" } },
      scales: {
        x: { range: () => [now - byID("span").value, now] },
        y: { range: (_, __, max) => [0, Math.max(max ?? 0, least) * 1.1] },
      },
      axes: [
        { ...axis, size: 18, space: 84, grid: { show: false }, values: (_, times) => times.map(clock) },
        { ...axis, size: 46, space: 20, grid: { stroke: () => colour("line"), width: 1 }, values: (_, values) => values.map(format) },
      ],
      series: [{}, ...lines.map((line) => ({
        stroke: () => colour(line.colour),
        fill: line.fill ? () => `${colour(line.colour)}20` : undefined,
        dash: line.dash,
        width: line.width ?? 1.5,
        points: { show: false },
      }))],
      hooks: { setCursor: [(chart) => this.#tell(chart)] },
    }, [[], ...lines.map(() => [])], element);

    const resizing = new ResizeObserver(() => element.clientWidth && this.#chart.setSize(this.#size()));
    resizing.observe(element);
    plots.add(this);
    element.addEventListener("discard", () => {
      plots.delete(this);
      resizing.disconnect();
      this.#chart.destroy();
    });
  }

  // A line at zero throughout is left out, so that colour means that something happened.
  draw(columns = this.#columns) {
    this.#columns = columns;
    this.#chart.setData(columns.map((column, i) => (i < 2 || column.some(Boolean) ? column : column.map(() => null))));
    this.#tell(this.#chart);
  }

  #size() {
    return { width: this.#element.clientWidth, height: this.#element.clientHeight };
  }

  #tell({ cursor }) {
    const at = cursor.left >= 0 ? cursor.idx ?? -1 : -1;
    this.#show(this.#columns.slice(1).map((column) => column.at(at) ?? null));
  }
}

const redraw = () => plots.forEach((plot) => plot.draw());
byID("span").addEventListener("change", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
