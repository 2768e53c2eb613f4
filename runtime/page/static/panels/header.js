// The world's state, the notes under it, and its pace, Pause and Step.

import { ask } from "../api.js";
import { byId, element, number, rebuild, setText } from "../shared.js";

const TONES = {
  running: "good", paused: "advice", finished: "news", stopped: "news", closed: "news",
  failed: "fault", ended: "fault", "no access": "fault", "not answering": "fault", reconnecting: "fault",
};
const RATES = [0, 240, 60, 30, 15, 5, 1]; // 0 is no limit
const PROBLEMS = { refused: "no access", silent: "not answering", lost: "reconnecting", ended: "ended" };

// Advice is the same while only its figures change.
const gist = (tone, text) => (tone === "advice" ? text.replace(/[\d.,]+/g, "") : text);

export class Header {
  // `onHalt` is called when the world ends or stops answering.
  constructor(onCommand, onHalt) {
    Object.assign(this, { onCommand, onHalt, dismissed: new Set(), wasHalted: false });
    Object.assign(this, { status: {}, problem: null, ending: null, errors: {}, rates: new Set(RATES) });
    Object.assign(this, { wantsPause: null, commands: Promise.resolve(), pending: 0, answered: 0 });
    byId("pause").addEventListener("click", () => {
      this.wantsPause = this.state !== "paused";
      this.send(this.wantsPause ? "pause" : "resume");
    });
    byId("step").addEventListener("click", () => this.send("step"));
    byId("hz").addEventListener("change", () => this.send("pace", { hz: Number(byId("hz").value) || null }));
  }

  get state() {
    if (this.ending) return this.ending.state;
    if (this.problem) return PROBLEMS[this.problem.problem];
    if (this.wantsPause !== null) return this.wantsPause ? "paused" : "running";
    return this.status.state ?? "connecting";
  }

  get isLive() { return !this.ending && !this.problem; }

  // Commands go one at a time, in the order of the clicks.
  send(command, fields) {
    this.pending++;
    this.show();
    this.commands = this.commands.then(async () => {
      this.errors.command = (await ask(command, fields)).error;
      this.pending--;
      this.answered++;
      this.onCommand();
    });
  }

  // `answered` is as it was when the status was asked for: one from before a command says nothing of its effect.
  setStatus(status, answered) {
    Object.assign(this, { status, problem: null });
    if (!this.pending && answered === this.answered) {
      this.wantsPause = null;
      this.showPace(status.hz ?? 0);
    }
    document.title = `${status.name} · Tickfence`;
    const overruns = status.overruns ? `, ${number(status.overruns)} overrun${status.overruns === 1 ? "" : "s"}` : "";
    const rate = number(Number(status.rate.toPrecision(3)));
    const texts = { name: status.name, tick: number(status.tick), rate, overruns };
    for (const [id, text] of Object.entries(texts)) setText(byId(id), text);
    byId("figures").hidden = false;
    this.show();
  }

  showPace(hz) {
    const [list, rates] = [byId("hz"), [...this.rates.add(hz)].sort((a, b) => (b || Infinity) - (a || Infinity))];
    rebuild(list, rates, () => rates.map((rate) => new Option(rate ? `${number(rate)} Hz` : "Full speed", rate)));
    if (list.value !== String(hz)) list.value = hz;
  }

  get notes() {
    const { suspended = {}, taken_back: takenBack = [], advice = [], refused = {}, outcome } = this.status;
    const errors = this.isLive ? Object.values(this.errors) : [this.ending ? "" : this.problem.error];
    return [
      ...[this.ending ?? outcome].filter(Boolean).map(({ state, reason }) => [TONES[state], reason]),
      ...[...new Set(errors)].filter(Boolean).map((sentence) => ["fault", sentence]),
      ...Object.entries(suspended).map(([name, why]) => ["fault", `${name} is suspended. ${why.reason}`]),
      ...Object.keys(refused).map((name) => ["fault", `${name} was refused. The list of modules says why.`]),
      ...takenBack.map((sentence) => ["fault", sentence]),
      ...advice.map((sentence) => ["advice", sentence]),
    ];
  }

  show() {
    const { state, isLive } = this;
    const isHalted = !isLive || Boolean(this.status.outcome);
    if (isHalted && !this.wasHalted) this.onHalt();
    this.wasHalted = isHalted;
    const all = this.notes, notes = all.filter(([tone, text]) => !this.dismissed.has(gist(tone, text)));
    this.dismissed = new Set(all.map((note) => gist(...note)).filter((each) => this.dismissed.has(each)));
    setText(byId("state"), state);
    byId("state").className = `pill ${TONES[state] ?? ""}`;
    byId("speed").hidden = state !== "running";
    byId("idle").hidden = state !== "idle";
    setText(byId("pause"), state === "paused" ? "Resume" : "Pause");
    byId("pause").disabled = isHalted || state === "idle";
    byId("step").disabled = state !== "paused";
    for (const control of document.querySelectorAll(".live")) control.disabled = !isLive;
    rebuild(byId("notes"), notes, () => notes.map((note) => this.noteOf(...note)));
  }

  noteOf(tone, text) {
    const close = Object.assign(element("button", ""), { type: "button", ariaLabel: "Dismiss" });
    close.addEventListener("click", () => {
      this.dismissed.add(gist(tone, text));
      this.show();
    });
    return element("p", `note ${tone}`, text, close);
  }
}
