// The list of layers: for each a switch, its count, what it is coloured by, and its legend.

import { choices } from "../choices.js";
import { byId, checkbox, element, figure, number, rebuild, roundNumber, setFigures, setText, swatch } from "../shared.js";

class Entry {
  constructor(layer, onChange) {
    Object.assign(this, { name: layer.name, onChange });
    this.switch = checkbox(layer.on, (isOn) => this.choose("switches", isOn));
    [this.count, this.note] = [figure(""), element("div", "dim")];
    [this.mark, this.options, this.key] = [element("span", ""), element("div", ""), element("div", "")];
    this.details = element("div", "key", this.options, this.key, this.note);
    const title = element("div", "rows", element("label", "", this.switch, this.mark, layer.name), this.count);
    this.node = element("div", "layer", title, this.details);
    this.node.dataset.name = layer.name;
  }

  choose(what, value) {
    choices[what][this.name] = value;
    this.onChange();
  }

  colourList({ form, colourings }) {
    const select = element("select", "", ...colourings.map((name) => new Option(name, name)));
    if (form !== "image") select.prepend(new Option("one colour", ""));
    select.addEventListener("change", () => {
      delete choices.pins[this.name];
      this.choose("colours", select.value);
    });
    return element("label", "choice", "colour", select);
  }

  slider({ sides, slice }) {
    const range = Object.assign(element("input", ""), { type: "range", min: 0, max: sides[2] - 1, value: slice });
    range.addEventListener("input", () => this.choose("slices", range.valueAsNumber));
    return element("label", "choice", element("span", "slice"), range);
  }

  // Its ends can be typed, and then stay as they are. Refit sets them to the values of now.
  scale({ colours, scale: { unit, ends } }) {
    const ramp = swatch(`linear-gradient(90deg, ${colours.slice(0, -1)})`, "ramp");
    ramp.style.display = "block";
    if (unit) return [ramp, element("div", "ends", ...[ends[0], 0, ends[1]].map((end) => element("span", "", end + unit)))];
    const inputs = ["low", "high"].map((end) => Object.assign(element("input", ""), { type: "text", ariaLabel: `The scale's ${end} end` }));
    const fit = Object.assign(element("button", ""), { type: "button" });
    const refusal = Object.assign(element("p", "note fault", "A scale needs two numbers, the lower one first."), { hidden: true });
    for (const input of inputs) {
      input.addEventListener("change", () => {
        const [low, high] = inputs.map(({ value }) => (value.trim() ? Number(value.replace(/[≤≥]|,(?=\d{3}\b)/g, "")) : NaN));
        refusal.hidden = -1e300 < low && low < high && high < 1e300;
        if (refusal.hidden) this.choose("pins", [low, high]);
      });
    }
    fit.addEventListener("click", () => {
      refusal.hidden = true;
      this.choose("pins", choices.pins[this.name] ? undefined : this.fitted);
    });
    const odd = element("div", "odd", swatch(colours.at(-1)), "not finite");
    return [ramp, element("div", "ends", inputs[0], fit, inputs[1]), refusal, odd];
  }

  showScale({ ends, beyond, fit, not_finite: hasOdd }) {
    this.fitted = fit;
    setText(this.key.querySelector("button"), choices.pins[this.name] ? "Release" : "Refit");
    this.key.querySelector(".odd").hidden = !hasOdd;
    if (!this.key.querySelector(".note").hidden) return;
    this.key.querySelectorAll("input").forEach((input, end) => {
      const text = (beyond[end] ? "≤≥"[end] : "") + roundNumber(ends[end]);
      if (input !== document.activeElement && input.value !== text) input.value = text;
      input.style.width = `${text.length + 2}ch`;
    });
  }

  show(layer) {
    const { colours, members, scale } = layer.legend;
    const isOn = this.switch.checked = choices.switches[this.name] ?? layer.on;
    this.node.classList.toggle("off", this.details.hidden = !isOn);
    setText(this.count, layer.sides ? layer.sides.map(number).join(" × ") : number(layer.count));
    setText(this.note, layer.note);
    rebuild(this.mark, [layer.colouring, colours[0]], () => (layer.colouring || layer.sides ? [] : [swatch(colours[0])]));
    rebuild(this.options, [layer.colourings, layer.sides], () => [
      ...(layer.colourings.length ? [this.colourList(layer)] : []),
      ...(layer.sides?.[2] > 1 ? [this.slider(layer)] : []),
    ]);
    const [select, chosen] = [this.options.querySelector("select"), choices.colours[this.name] ?? layer.colouring];
    if (select && select.value !== chosen) select.value = chosen;
    if (layer.sides?.[2] > 1) setText(this.options.querySelector(".slice"), `slice ${layer.slice}`);
    const names = members?.map(([name]) => name);
    rebuild(this.key, [layer.colouring, colours, names], () => {
      const rows = names?.flatMap((name, index) => [element("span", "", swatch(colours[index]), name), figure("")]);
      return rows ? [element("div", "rows members", ...rows)] : scale ? this.scale(layer.legend) : [];
    });
    if (members) setFigures(this.key, members.map(([, count]) => number(count)));
    if (scale && !scale.unit) this.showScale(scale);
  }
}

export class Layers {
  constructor(onChange) {
    Object.assign(this, { onChange, entries: [] });
  }

  show({ layers, space }) {
    rebuild(byId("layers"), layers.map(({ name }) => name), () => {
      this.entries = layers.map((layer) => new Entry(layer, this.onChange));
      return layers.length ? this.entries.map(({ node }) => node) : [element("p", "dim", "The world is empty.")];
    });
    layers.forEach((layer, index) => this.entries[index].show(layer));
    byId("outlines").hidden = space !== "map" || layers.every(({ form }) => form !== "points");
  }
}
