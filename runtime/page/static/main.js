// Keeps the page in step with the world. Four loops ask for its status, its picture, its history and its ending.

import { ask } from "./api.js";
import { recall } from "./choices.js";
import { Header } from "./panels/header.js";
import { offerRestart, showRun } from "./panels/run.js";
import { Settings } from "./panels/settings.js";
import { byId, number, showRows } from "./shared.js";
import { Timings } from "./panels/timings.js";
import { Totals } from "./panels/totals.js";
import { Viewer } from "./scene/viewer.js";

const STATUS_MS = 500;
const HISTORY_MS = 330;
const PICTURE_MS = 33;
const STILL_PICTURE_MS = 1000;
const LONGEST_PICTURE_MS = 3000;
const PATIENCE_MS = 4000;

// A world with no idle time may need the very core that the browser runs on, so its page does less.
const BUSY_MS = 1600;
const BUSY_DRAWING_SHARE = 0.008;

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const viewerName = String(Math.random());
const header = new Header(hurry, () => [parts?.params, parts?.grid].forEach((settings) => settings?.revert()));
let parts = null; // they wait for the first status, which names the world whose choices to recall
let wakeStatus = () => {};
let isHurried = false;

const isOver = () => Boolean(header.ending) || ["refused", "ended"].includes(header.problem?.problem);

const isBusy = () => header.state === "running" && header.status.rate * header.status.tick_ms.p50 > 700;

// After a command, its effect is shown without the usual wait.
function hurry() {
  isHurried = true;
  wakeStatus();
}

function makeParts(world) {
  recall(world);
  for (const node of [byId("panels"), document.querySelector("main")]) node.hidden = false;
  return {
    viewer: new Viewer(() => header.isLive), totals: new Totals(world), timings: new Timings(byId("chart")),
    params: new Settings(byId("params"), hurry), grid: new Settings(byId("grid"), hurry),
  };
}

async function updateStatus(isLast = false) {
  const [{ answered, status: before }, askedAt] = [header, performance.now()];
  const status = await ask("status", { since: before.tick ?? -1 }, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (header.ending && !isLast) return;
  if (status.error) {
    header.problem = { problem: status.problem || "silent", error: status.error };
    header.show();
    return;
  }
  parts ??= makeParts(status.name);
  parts.viewer.isStale ||= status.tick !== before.tick && status.state !== "running";
  parts.timings.show(status);
  for (const key of ["params", "grid"]) parts[key].show(status[key], status, askedAt);
  showRun(status);
  const counters = Object.entries(status.counters).filter(([name]) => !name.includes(".") || name.endsWith(".cell_size"));
  showRows(byId("counters"), counters.map(([name, value]) => [name, number(value)]));
  header.setStatus(status, answered);
}

async function followStatus() {
  while (!isOver()) {
    isHurried = false;
    if (!document.hidden || !parts) await updateStatus();
    if (!isHurried) await new Promise((wake) => setTimeout(wakeStatus = wake, isBusy() ? BUSY_MS : STATUS_MS));
  }
}

const updates = {};

// A part's updates run one after another, so that an old reply never lands on a new one.
function update(name, ...options) {
  return updates[name] = Promise.resolve(updates[name]).then(async () => {
    header.errors[name] = await parts[name].update(...options);
  }).catch(reportError);
}

// Until the world is over, update a part whenever its last update is older than `age()`. Look every `ms`.
async function follow(name, ms, age) {
  let updatedAt = -Infinity;
  while (!isOver()) {
    const pause = sleep(ms);
    if (parts && header.isLive && !document.hidden && performance.now() - updatedAt >= age()) {
      updatedAt = performance.now();
      await update(name);
    }
    await pause;
  }
}

function pictureAge() {
  if (parts.viewer.isStale) return 0;
  if (isBusy()) return Math.min(parts.viewer.scene.drawingMs / BUSY_DRAWING_SHARE, LONGEST_PICTURE_MS);
  return header.state === "running" ? 0 : STILL_PICTURE_MS;
}

function historyAge() {
  const hasTotals = parts.totals.history.mayChange || Object.keys(header.status.totals).length;
  return hasTotals ? isBusy() * BUSY_MS : Infinity;
}

const leave = () => ask("ending", { viewer: viewerName, leaving: true }, { keepalive: true });

// A world that ends waits a moment for its pages to fetch the last figures.
async function followEnding() {
  while (!isOver()) {
    const { ending, error } = await ask("ending", { viewer: viewerName });
    if (error) await sleep(STATUS_MS);
    if (!ending) continue;
    header.ending = ending;
    await updateStatus(true);
    if (parts) await Promise.all([update("viewer", true), update("totals")]);
    header.show();
    await leave();
  }
}

addEventListener("pagehide", leave);
offerRestart(() => Promise.all([parts.params.sent, update("totals")]), () => {
  parts.viewer.changed();
  hurry();
});
followStatus();
follow("viewer", PICTURE_MS, pictureAge);
follow("totals", HISTORY_MS, historyAge);
followEnding();
