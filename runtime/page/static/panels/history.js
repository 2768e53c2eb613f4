// The page's copy of the world's history. After the first request it fetches only the new ticks.

import { ask } from "../api.js";

const EARLIER_RUNS = 8;
const LARGEST = 1e300; // so that the distance between two points is finite

// A whole number stays a BigInt only if it would lose digits.
const exact = (value) => (typeof value === "bigint" && Number.isSafeInteger(Number(value)) ? Number(value) : value);

// null where there is nothing to draw: the value is not finite, or is that of a Min or a Max that has met none.
function point(value, { blank }) {
  const drawn = Number(value);
  return Math.abs(drawn) < LARGEST && (blank === null || drawn !== Number(blank)) ? drawn : null;
}

// A spreadsheet would run a name that begins like a formula, and show one that begins with an apostrophe.
function quoted(name) {
  const safe = /^\s*[=+\-@]|^[\t\r\n]/.test(name) ? `'${name}` : name;
  return /^[\w.]+$/.test(safe) ? safe : `"${safe.replace(/[;\t\r\n](?=\s*"*[=+\-@])/g, "$&'").replaceAll('"', '""')}"`;
}

// A column for each curve or histogram, after that of its `keys`. A cell is empty where there is a gap.
export function csv(heading, keys, totals) {
  const cell = ({ values, points }, at) => (points[at] === null ? "" : values[at]);
  const rows = keys.map((key, at) => [String(key).includes(",") ? `"${key}"` : key, ...totals.map((total) => cell(total, at))]);
  return [[heading, ...totals.map(({ name }) => quoted(name))], ...rows].map((row) => `${row.join()}\r\n`).join("");
}

export class History {
  constructor() {
    Object.assign(this, { edition: null, tick: 0, ticks: [], curves: [], histograms: [], run: null, earlier: [] });
  }

  get mayChange() { return !this.edition || this.curves.length + this.histograms.length > 0; }

  // It gives the reply, whose `key` is there if the curves are new ones.
  async update() {
    const reply = await ask("history", { after: this.tick, edition: this.edition });
    if (reply.error) return reply;
    if (reply.run !== this.run && this.ticks.length) this.earlier = [...this.earlier, { ticks: this.ticks, curves: this.curves }].slice(-EARLIER_RUNS);
    this.run = reply.run;
    if (reply.key) {
      Object.assign(this, { ticks: [], histograms: reply.key.histograms });
      this.curves = reply.key.curves.map((curve) => ({ ...curve, values: [], points: [] }));
    }
    for (let tick = reply.tick - reply.ticks + 1; tick <= reply.tick; tick++) this.ticks.push(tick);
    this.curves.forEach((curve, index) => {
      for (const value of reply.take(reply.curves[index])) {
        curve.values.push(exact(value));
        curve.points.push(point(value, curve));
      }
    });
    this.histograms.forEach((histogram, index) => {
      histogram.values = Array.from(reply.take(reply.histograms[index]), exact);
      histogram.points = histogram.values.map((value) => point(value, histogram));
    });
    const excess = Math.max(this.ticks.length - reply.kept, 0);
    for (const list of [this.ticks, ...this.curves.flatMap(({ values, points }) => [values, points])]) list.splice(0, excess);
    Object.assign(this, { edition: reply.edition, tick: reply.tick });
    return reply;
  }
}
