// `<time-chart>`: amounts over time, drawn by uPlot. A click, or the arrow keys and Enter, move the page's time.

import { fill, h, refill } from "./dom.js";
import { instant } from "./format.js";
import { go, stamp } from "./route.js";

const DAY = 86400;
const dark = matchMedia("(prefers-color-scheme: dark)");

/**
 * `spec` has `label`, `height`, `edges` (seconds; one more than there are values), `at` (seconds), `format`,
 * `base` (1024 for bytes), and `series` of `{ label, values, colour, look }`. `look` is `area`, `line` or `dashes`,
 * so that no series is told by its colour alone.
 */
export function chart(spec) {
  return h("time-chart", { spec });
}

class TimeChart extends HTMLElement {
  #spec;
  #plot;
  #legend = h("div.legend");
  #frame = h("div.plot", { tabIndex: 0, role: "slider", onkeydown: (event) => this.#press(event) });
  #sizes = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
  #redraw = () => this.#draw();
  /** The step that the pointer or the keyboard is on, if any. */
  #step = null;

  set spec(spec) {
    const looks = (each) => JSON.stringify([each.label, each.series.map(({ label }) => label)]);
    const alike = this.#plot && looks(spec) === looks(this.#spec);
    this.#spec = spec;
    if (alike) {
      this.#plot.setData(this.#data());
      this.#tell();
    } else if (this.isConnected) {
      this.#draw();
    }
  }

  connectedCallback() {
    fill(this, this.#legend, this.#frame);
    this.#draw();
    this.#sizes.observe(this);
    dark.addEventListener("change", this.#redraw);
  }

  disconnectedCallback() {
    this.#plot?.destroy();
    this.#plot = null;
    this.#sizes.disconnect();
    dark.removeEventListener("change", this.#redraw);
  }

  #size() {
    return { width: this.clientWidth, height: this.#spec.height };
  }

  /** The last value is repeated, so that its step is drawn to the end. */
  #data() {
    return [this.#spec.edges, ...this.#spec.series.map(({ values }) => [...values, values.at(-1)])];
  }

  #draw() {
    this.#plot?.destroy();
    const axis = { stroke: this.#colour("quiet"), font: "12px system-ui, sans-serif", ticks: { show: false } };
    const grid = { stroke: this.#colour("line"), width: 1 };
    const amounts = (_, splits) => splits.map((value) => this.#spec.format(value));
    const options = {
      ...this.#size(),
      padding: [8, 22, 0, 0],
      legend: { show: false },
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
      scales: { y: { range: (_, __, most) => [0, Math.max(most * 1.05, 1)] } },
      axes: [
        { ...axis, grid, size: 28, gap: 6, space: 70, values: timeLabels },
        { ...axis, grid, size: 52, gap: 6, space: 26, values: amounts, incrs: increments(this.#spec.base) },
      ],
      series: [{}, ...this.#spec.series.map((series) => this.#series(series))],
      hooks: { draw: [(plot) => this.#markTime(plot)], setCursor: [(plot) => this.#follow(plot)] },
    };
    this.#plot = new uPlot(options, this.#data(), this.#frame);
    this.#plot.over.addEventListener("click", (event) => this.#goTo(this.#plot.posToVal(event.offsetX, "x")));
    this.#tell();
  }

  #series({ colour, look }) {
    return {
      stroke: this.#colour(colour),
      fill: look === "area" ? this.#colour(colour).replace(")", ", 0.25)") : undefined,
      dash: look === "dashes" ? [6 * devicePixelRatio, 4 * devicePixelRatio] : undefined,
      width: 1.5,
      paths: uPlot.paths.stepped({ align: 1 }),
      points: { show: false },
    };
  }

  /** A canvas knows no CSS variables. */
  #colour(name) {
    const probe = this.appendChild(h("i", { style: { color: `var(--${name})` } }));
    const { color } = getComputedStyle(probe);
    probe.remove();
    return color;
  }

  #markTime(plot) {
    const { at, edges } = this.#spec;
    if (at < edges[0] || at >= edges.at(-1)) return;
    plot.ctx.fillStyle = this.#colour("text");
    plot.ctx.fillRect(
      plot.valToPos(at, "x", true) - devicePixelRatio,
      plot.bbox.top,
      2 * devicePixelRatio,
      plot.bbox.height,
    );
  }

  #stepAt(seconds) {
    return Math.max(
      0,
      this.#spec.edges.slice(0, -1).findLastIndex((edge) => edge <= seconds),
    );
  }

  #follow(plot) {
    this.#step = plot.cursor.left >= 0 ? this.#stepAt(plot.posToVal(plot.cursor.left, "x")) : null;
    this.#tell();
  }

  /** The legend has the figures of the step under the cursor, or else of the page's time. */
  #tell() {
    const { label, edges, series, format, at } = this.#spec;
    const step = Math.min(this.#step ?? this.#stepAt(at), edges.length - 2);
    const figure = ({ values }) => (values[step] === null ? "not recorded" : format(values[step]));
    const period = `${instant(edges[step] * 1000)} to ${instant(edges[step + 1] * 1000, stamp(edges[step] * 1000))}`;
    const key = (each) => h(`i.key.${each.look}`, { style: { "--shade": `var(--${each.colour})` } });
    refill(
      this.#legend,
      series.map((each) => h("span", key(each), `${each.label} `, h("b", figure(each)))),
      h("span.quiet.period", period),
    );
    Object.assign(this.#frame, {
      ariaLabel: `${label}. The arrow keys choose a time, and Enter shows it.`,
      ariaValueMax: edges.length - 2,
      ariaValueNow: step,
      ariaValueText: `${period}: ${series.map((each) => `${each.label} ${figure(each)}`).join(", ")}`,
    });
  }

  #press(event) {
    const { edges, at } = this.#spec;
    const [from, last] = [this.#step ?? this.#stepAt(at), edges.length - 2];
    const moves = {
      ArrowLeft: from - 1,
      ArrowRight: from + 1,
      PageUp: from - 10,
      PageDown: from + 10,
      Home: 0,
      End: last,
    };
    const middle = (step) => (edges[step] + edges[step + 1]) / 2;
    if (event.key === "Enter") this.#goTo(middle(from));
    if (!(event.key in moves)) return;
    event.preventDefault();
    const step = Math.max(0, Math.min(moves[event.key], last));
    this.#plot.setCursor({ left: this.#plot.valToPos(middle(step), "x"), top: 0 });
  }

  #goTo(seconds) {
    const { edges } = this.#spec;
    go({ at: stamp(1000 * Math.max(edges[0], Math.min(Math.round(seconds), edges.at(-1)))) });
  }
}

customElements.define("time-chart", TimeChart);

function timeLabels(_, splits, __, ___, increment) {
  const label = (seconds) => {
    const date = new Date(seconds * 1000);
    if (seconds % DAY === 0)
      return date.toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "UTC" });
    return date.toISOString().slice(11, increment < 60 ? 19 : 16);
  };
  return splits.map((seconds) => (Number.isInteger(seconds) ? label(seconds) : null));
}

/** Whole numbers only, and for bytes those that are round in Gi or Ti. */
function increments(base) {
  if (base === 1024) return Array.from({ length: 63 }, (_, power) => 2 ** power);
  return Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();
}
