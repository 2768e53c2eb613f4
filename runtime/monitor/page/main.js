// Asks the world for its status and for frames, and keeps the page in step with them.

import { Chart } from "./chart.js";
import { Scene } from "./scene.js";
import { ask, byId, element, number, swatch } from "./shared.js";

const STATUS_MS = 500;
const FRAME_MS = 33;
const STILL_FRAME_MS = 1000;

const page = { status: null, ended: false, moved: true, error: "", notes: "" };
const chart = new Chart(byId("chart"));
const scene = new Scene(byId("scene"), () => { page.moved = true; });
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const figure = (text, className = "") => element("span", `figure ${className}`, text);

function showNotes() {
  const { suspended = {}, taken_back: takenBack = [], advice = [] } = page.status ?? {};
  const notes = [
    ...(page.error ? [["fault", page.error]] : []),
    ...Object.entries(suspended).map(([name, why]) => ["fault", `${name} is suspended. ${why.reason}`]),
    ...takenBack.map((sentence) => ["fault", sentence]),
    ...advice.map((sentence) => ["advice", sentence]),
  ];
  if (page.notes === (page.notes = JSON.stringify(notes))) return; // so that their text can be selected
  byId("notes").replaceChildren(...notes.map(([kind, text]) => element("p", `note ${kind}`, text)));
}

async function command(name, fields) {
  page.error = (await ask(name, fields)).error ?? "";
  page.moved = true;
  showNotes();
  return !page.error;
}

function showFigures(id, entries) {
  const rows = entries.map(([name, value]) => [element("span", value ? "" : "dim", name), figure(number(value), value ? "" : "dim")]);
  byId(id).replaceChildren(...rows.flat());
  byId(id).parentElement.hidden = !rows.length;
}

function editor(key, label) {
  const input = Object.assign(element("input", ""), { type: "text", name: key, id: `setting-${key}`, spellcheck: false });
  input.addEventListener("change", async () => {
    input.classList.add("sending");
    input.classList.toggle("wrong", !await command("set", { settings: { [key]: input.value } }));
    input.classList.remove("sending");
  });
  return [Object.assign(element("label", "", label), { htmlFor: input.id, title: key }), input];
}

// A value that is being edited, or was refused, is left as it was typed.
function showSettings(id, values) {
  const [list, keys] = [byId(id), Object.keys(values)];
  if (list.dataset.keys !== keys.join()) {
    const short = keys.map((key) => key.split(".").pop());
    const isUnique = (name) => short.indexOf(name) === short.lastIndexOf(name);
    list.dataset.keys = keys.join();
    list.replaceChildren(...keys.flatMap((key, index) => editor(key, isUnique(short[index]) ? short[index] : key)));
  }
  for (const input of list.querySelectorAll("input:not(:focus, .wrong, .sending)")) input.value = values[input.name];
}

function showTimings(status) {
  const row = (label, times) => [element("span", "", ...label), figure(times.p50.toFixed(3)), figure(times.p99.toFixed(3))];
  const parts = ["systems", "phases"].flatMap((kind) => Object.entries(status[kind]).flatMap(
    ([name, times]) => row([swatch(chart.colour(kind, name)), name], times)));
  const head = [element("span", "dim", "ms"), figure("p50", "dim"), figure("p99", "dim")];
  byId("timings").replaceChildren(...head, ...row([element("b", "", "tick")], status.tick_ms), ...parts);
  chart.draw(byId("charted").value === "all" ? ["systems", "phases"] : ["phases"]);
}

function showState(state) {
  Object.assign(byId("state"), { textContent: state, className: `pill ${state}` });
  Object.assign(byId("pause"), { textContent: state === "paused" ? "Resume" : "Pause", disabled: page.ended });
}

function showStatus(status) {
  document.title = `${status.name} · Tickfence`;
  const pace = status.hz ? `of ${number(status.hz)}, ${number(status.overruns)} overrun${status.overruns === 1 ? "" : "s"}` : "";
  const serial = `${(100 * status.serial_share).toFixed(1)}%`;
  const texts = { name: status.name, tick: number(status.tick), rate: number(status.rate), pace, serial };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  showState(status.state);
  if (status.means) chart.add(status.means);
  showTimings(status);
  showFigures("totals", Object.entries(status.totals));
  const counters = Object.entries(status.counters).filter(([name]) => !name.includes(".") || name.endsWith(".cell_size"));
  showFigures("counters", counters);
  showSettings("params", status.params);
  showSettings("grid", status.grid);
}

function showColourings(frame) {
  const [select, names] = [byId("colour"), new Set(frame.layers.flatMap((layer) => layer.colourings))];
  for (const option of select.options) names.delete(option.value);
  for (const name of names) select.add(new Option(name.replace(".", " "), name));
}

async function followStatus() {
  while (!page.ended) {
    const status = document.hidden && page.status ? {} : await ask("status", { since: page.status?.tick ?? -1 });
    if (status.name) showStatus(page.status = status);
    if (status.ended) {
      Object.assign(page, { ended: true, error: status.error });
      showState("ended");
    }
    showNotes();
    await sleep(STATUS_MS);
  }
}

async function followFrames() {
  let last = 0;
  while (!page.ended) {
    const pause = sleep(FRAME_MS);
    const isStale = page.moved || page.status?.state === "running" || performance.now() > last + STILL_FRAME_MS;
    if (isStale && page.status && !document.hidden) {
      [page.moved, last] = [false, performance.now()];
      const [colour, cells, clusters] = [byId("colour").value, byId("cells").checked, byId("clusters").checked];
      const frame = await ask("frame", { window: scene.camera.window(), colour, cells, clusters });
      if (frame.layers) {
        scene.show(frame, colour);
        showColourings(frame);
        byId("key").replaceChildren(...scene.key());
        byId("hint").textContent = `${frame.lo.length === 3 ? "drag to turn, shift-drag" : "drag"} to pan, scroll to zoom`;
      }
    }
    await pause;
  }
}

byId("pause").addEventListener("click", () => command(page.status?.state === "paused" ? "resume" : "pause"));
byId("tools").addEventListener("change", () => { page.moved = true; });
byId("fit").addEventListener("click", () => { scene.camera.reset(); scene.camera.onChange(); });
followStatus();
followFrames();
