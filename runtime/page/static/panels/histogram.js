// An array total as bars. The line above them gives the bar under the pointer.

import { plotIn, valueAxis, valueRange, wholeAxis } from "./plots.js";
import { csv } from "./history.js";
import { download, element, figure, reading, setText } from "../shared.js";

export class Histogram {
  constructor(parent, total, world) {
    const { name, label, colour, bins } = total;
    Object.assign(this, { total, readout: figure("", "dim") });
    const save = Object.assign(element("button", "", "CSV"), { type: "button", title: "Download these bars" });
    save.addEventListener("click", () => download(`${world}-${name}`, csv("index", bins, [total])));
    const node = element("div", "histogram", element("div", "rows", element("span", "", label), this.readout, save));
    node.dataset.name = name;
    parent.append(node);
    this.plot = plotIn(node, {
      height: 96,
      series: [{}, { fill: colour, width: 0, paths: uPlot.paths.bars({ size: [0.85] }), points: { show: false } }],
      scales: { x: { time: false, range: [-0.5, bins.length - 0.5] }, y: { range: (_, low, high) => valueRange(low, high, true) } },
      axes: [{ ...wholeAxis(bins), grid: { show: false } }, valueAxis()],
      cursor: { y: false, points: { show: false }, drag: { x: false } },
      hooks: { setCursor: [() => this.showValue()], draw: [() => this.showValue()] },
    }, this.data);
  }

  get data() { return [[...this.total.bins.keys()], this.total.points]; }

  showValue() {
    const [{ bins, values, points }, at] = [this.total, this.plot?.cursor.idx ?? null];
    setText(this.readout, at === null ? "by index" : `[${bins[at]}] ${points[at] === null ? "none" : reading(values[at])}`);
  }

  show() { this.plot.setData(this.data); }
}
