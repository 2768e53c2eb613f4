// Every total over time: the curves, a switch and a value for each, the histograms, and the download.

import { bind, choices } from "../choices.js";
import { Histogram } from "./histogram.js";
import { csv, History } from "./history.js";
import { plotIn, valueAxis, valueRange, wholeAxis } from "./plots.js";
import { byId, checkbox, clamp, download, element, figure, number, reading, setFigures } from "../shared.js";

const WIDTH = 2;
const FAINT = 0.3;
const SVG = "http://www.w3.org/2000/svg";

const isShown = ({ name }) => !choices.hiddenCurves.includes(name);

const heights = (curve) => (choices.log ? curve.points.map((value) => (value > 0 ? Math.log10(value) : null)) : curve.points);

function sample({ colour, dashes }) {
  const [picture, line] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
  const looks = { d: "M0 2H22", stroke: colour, "stroke-width": 3, "stroke-dasharray": dashes.map((dash) => dash * WIDTH).join(" ") };
  for (const [key, value] of Object.entries(looks)) line.setAttribute(key, value);
  for (const [key, value] of Object.entries({ width: 22, height: 4 })) picture.setAttribute(key, value);
  picture.append(line);
  return picture;
}

export class Totals {
  constructor(world) {
    Object.assign(this, { world, history: new History(), plot: null, histograms: [], zoomed: null, chosen: null });
    bind(byId("log"), () => this.makePlot());
    byId("csv").addEventListener("click", () => download(`${world}-totals`, csv("tick", this.history.ticks, this.history.curves.filter(isShown))));
    byId("clear").addEventListener("click", () => {
      this.history.earlier = [];
      this.rebuild();
    });
    byId("unzoom").addEventListener("click", () => this.zoom(null));
    byId("curves").addEventListener("dblclick", () => this.zoom(null));
    byId("curves").addEventListener("keydown", (event) => this.moveCursor(event));
    byId("curves").addEventListener("blur", () => this.choose(null));
    byId("curves").addEventListener("pointermove", () => { this.chosen = null; });
  }

  // It gives an error, if there was one.
  async update() {
    const reply = await this.history.update();
    if (reply.error) return reply.problem ? "" : reply.error;
    if (reply.key) this.rebuild();
    else if (reply.ticks) for (const each of [this, ...this.histograms]) each.show();
    return "";
  }

  get data() { return [this.history.ticks, ...this.history.curves.map(heights)]; }

  // The earlier runs' curves that are switched on, each as its ticks, its heights and its colour.
  get earlier() {
    const { earlier, curves: now } = this.history;
    const colourOf = (curve) => (now.find(({ name }) => name === curve.name) ?? curve).colour;
    return earlier.flatMap(({ ticks, curves }) => curves.filter(isShown).map((curve) => [ticks, heights(curve), colourOf(curve)]));
  }

  // Some ends of an axis, widened to hold the earlier runs.
  withEarlier(axis, low, high) {
    for (const lists of this.earlier) {
      lists[axis].forEach((value, at) => {
        const isSeen = value !== null && !(this.zoomed && (lists[0][at] < this.zoomed[0] || lists[0][at] > this.zoomed[1]));
        if (isSeen) [low, high] = [Math.min(low ?? value, value), Math.max(high ?? value, value)];
      });
    }
    return [low, high];
  }

  drawEarlier({ ctx: pen, bbox, scales, valToPos }) {
    pen.save();
    pen.beginPath();
    pen.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    pen.clip();
    pen.setLineDash([]);
    const stride = Math.max(Math.floor((scales.x.max - scales.x.min) / bbox.width / 2), 1);
    for (const [ticks, values, strokeStyle] of this.earlier) {
      pen.beginPath();
      for (let at = 0; at < ticks.length; at += stride) {
        const verb = (values[at - stride] ?? null) === null ? "moveTo" : "lineTo";
        if (values[at] !== null) pen[verb](valToPos(ticks[at], "x", true), valToPos(values[at], "y", true));
      }
      Object.assign(pen, { strokeStyle, globalAlpha: FAINT, lineWidth: WIDTH * devicePixelRatio }).stroke();
    }
    pen.restore();
  }

  rebuild() {
    const { curves, histograms } = this.history;
    byId("totals").hidden = !curves.length && !histograms.length;
    for (const node of [byId("curves"), byId("values"), byId("csv"), byId("log").parentElement]) node.hidden = !curves.length;
    byId("clear").hidden = !this.history.earlier.length;
    byId("values").replaceChildren(element("span", "dim", "at tick"), figure("", "dim"), ...curves.flatMap((curve, index) => {
      const box = checkbox(isShown(curve), (show) => {
        choices.hiddenCurves = [...choices.hiddenCurves.filter((name) => name !== curve.name), ...(show ? [] : [curve.name])];
        this.plot.setSeries(index + 1, { show });
      });
      return [Object.assign(element("label", "", box, sample(curve), curve.label), { title: curve.name }), figure("")];
    }));
    for (const { plot } of this.histograms) plot.destroy();
    byId("histograms").replaceChildren();
    this.histograms = histograms.map((total) => new Histogram(byId("histograms"), total, this.world));
    this.makePlot();
    this.zoom(null);
  }

  makePlot() {
    const { log } = choices;
    const line = (curve) => ({
      show: isShown(curve), stroke: curve.colour, width: WIDTH, dash: curve.dashes.map((dash) => dash * WIDTH * devicePixelRatio),
      points: { size: 4, fill: curve.colour },
    });
    const decades = (low, high) => (low === null ? [0, 1] : [Math.floor(low), Math.floor(high) + 1]);
    const whole = (low, high) => (low === null ? [0, 1] : [low - 1, Math.max(high, low + 1)]);
    this.plot?.destroy();
    this.plot = plotIn(byId("curves"), {
      height: 240,
      pxAlign: false,
      series: [{}, ...this.history.curves.map(line)],
      scales: {
        x: { time: false, range: (_, low, high) => this.zoomed ?? whole(...this.withEarlier(0, low, high)) },
        y: { range: (_, low, high) => (log ? decades : valueRange)(...this.withEarlier(1, low, high)) },
      },
      axes: [wholeAxis(), valueAxis(log)],
      cursor: { y: false, drag: { setScale: false, dist: 6 }, bind: { dblclick: () => null } },
      hooks: {
        setCursor: [() => this.showValues()], draw: [() => this.showValues()], setSelect: [() => this.zoomToSelection()],
        drawAxes: [(plot) => this.drawEarlier(plot)],
      },
    }, this.data);
  }

  show() { this.plot.setData(this.data); }

  zoom(ticks) {
    this.zoomed = ticks;
    byId("unzoom").hidden = !ticks;
    this.show();
  }

  zoomToSelection() {
    const { left, width } = this.plot.select;
    const [from, to] = [left, left + width].map((pixel) => this.plot.posToVal(pixel, "x"));
    this.plot.setSelect({ width: 0, height: 0 }, false);
    if (width) this.zoom([Math.floor(from), Math.ceil(to)]);
  }

  // Those under the pointer, or else the last.
  showValues() {
    const { ticks, curves } = this.history;
    const at = clamp(this.chosen === null ? this.plot?.cursor.idx ?? Infinity : this.chosen - ticks[0], 0, ticks.length - 1);
    const texts = curves.map(({ values, points }) => (at < 0 || points[at] === null ? "none" : reading(values[at])));
    setFigures(byId("values"), [number(ticks[at] ?? this.history.tick), ...texts]);
  }

  // The keyboard chooses a tick itself, as a pixel may hold many.
  choose(tick) {
    this.chosen = tick;
    this.plot?.setCursor(tick === null ? { left: -10, top: -10 } : { left: this.plot.valToPos(tick, "x"), top: 1 });
    this.showValues();
  }

  moveCursor(event) {
    const [{ plot }, { ticks }] = [this, this.history];
    const span = plot.scales.x.max - plot.scales.x.min, stride = event.shiftKey ? Math.ceil(span / 20) : 1;
    const move = { ArrowLeft: -stride, ArrowRight: stride, Home: -Infinity, End: Infinity }[event.key] ?? 0;
    const factor = { "+": 0.5, "=": 0.5, "-": 2, 0: Infinity }[event.key];
    if (!(move || factor) || !ticks.length || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const tick = clamp((this.chosen ?? ticks[plot.cursor.idx ?? ticks.length - 1]) + move, ticks[0], ticks.at(-1));
    if (factor || tick < plot.scales.x.min || tick > plot.scales.x.max) {
      const width = Math.max(Math.round(span * (factor ?? 1)), 4);
      const from = clamp(tick - Math.round(width / 2), ticks[0] - 1, ticks.at(-1) - width);
      this.zoom(width < ticks.length ? [from, from + width] : null);
    }
    queueMicrotask(() => this.choose(tick)); // by then the plot has its new scale
  }
}
