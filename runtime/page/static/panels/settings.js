// The fields for parameters and grid settings. Each shows the world's value unless it is being edited or was refused.

import { ask } from "../api.js";
import { element, setText } from "../shared.js";

const isArray = (text) => text.startsWith("[");

class Field {
  constructor(key, isLong, onSent) {
    const id = `setting-${key}`;
    Object.assign(this, { key, onSent, isEdited: false, isSending: false, sent: null });
    this.label = Object.assign(element("label", ""), { htmlFor: id, title: key });
    this.input = isLong ? element("textarea", "live") : Object.assign(element("input", "live"), { type: "text" });
    Object.assign(this.input, { id, spellcheck: false, autocomplete: "off" });
    this.note = Object.assign(element("p", "note"), { id: `note-${key}`, hidden: true, role: "alert" });
    this.input.setAttribute("aria-describedby", this.note.id);
    this.input.addEventListener("input", () => {
      this.isEdited = true;
      this.say("");
      this.fit();
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.revert();
      if (event.key !== "Enter" || event.shiftKey) return;
      event.preventDefault();
      this.isEdited ||= this.isRefused;
      this.send();
    });
    // It also loses the focus to another window, and when the connection drops. Neither means "send".
    this.input.addEventListener("blur", () => document.activeElement !== this.input && !this.input.disabled && this.send());
  }

  get isRefused() { return this.input.ariaInvalid === "true"; }

  // An array's field is as tall as its text.
  fit() {
    const { input } = this;
    if (input.type !== "textarea") return;
    input.style.height = "0";
    input.style.height = `${input.scrollHeight + 2}px`;
  }

  say(text, tone = "", isRefused = false) {
    setText(this.note, text);
    Object.assign(this.note, { hidden: !text, className: `note ${tone}` });
    this.input.ariaInvalid = String(isRefused);
  }

  revert() {
    this.isEdited = false;
    this.say("");
    this.input.value = this.value;
    this.fit();
  }

  async send() {
    if (!this.isEdited) return;
    Object.assign(this, { isEdited: false, isSending: true });
    const text = this.input.value;
    const { error, warnings } = await (this.sending = ask("set", { settings: { [this.key]: text }, refuse_infinity: true, may_wait: true }));
    Object.assign(this, { isSending: false, answeredAt: performance.now(), sent: error ? null : text });
    if (!this.isEdited) this.say(error ?? warnings.join(" "), error ? "fault" : "advice", Boolean(error));
    if (!this.note.hidden && document.activeElement === this.input) this.note.scrollIntoView({ block: "nearest" });
    this.onSent();
  }

  // `waiting` is the value that it will have after a restart, if that is another.
  show(now, waiting, takenBack, askedAt) {
    if (this.isSending || askedAt < this.answeredAt) return;
    const given = waiting ?? now, value = isArray(given) ? given.replaceAll("],", "],\n").replace(/,(?!\n)/g, ", ") : given;
    if (value !== this.value && this.sent === null && !this.isEdited) this.say(""); // someone else has set it
    this.input.classList.toggle("long", isArray(value) || value.length > 24);
    this.input.classList.toggle("waiting", waiting !== undefined);
    this.value = value;
    this.sent = null;
    const reason = takenBack.find((sentence) => sentence.startsWith(`\`set ${this.key}=`));
    if (this.isEdited || this.isRefused) return;
    const news = waiting === undefined ? "" : `Waits for a restart. It is now ${now}.`;
    if (reason || news || this.hadNews) this.say(reason ?? news, reason ? "fault" : "advice");
    this.hadNews = Boolean(reason || news);
    if (this.input.value === value) return;
    this.input.value = value;
    this.fit();
  }
}

export class Settings {
  constructor(list, onSent) {
    Object.assign(this, { list, onSent, fields: new Map() });
  }

  // A field stays in place while others come and go: to move it would take the focus, and send half a number.
  show(values, { taken_back: takenBack, waiting, starting = [] }, askedAt) {
    const keys = Object.keys(values);
    const names = keys.map((key) => key.split(".").pop());
    for (const [key, field] of this.fields) {
      if (key in values && isArray(values[key]) === (field.input.type === "textarea")) continue;
      field.revert();
      for (const node of [field.label, field.input, field.note]) node.remove();
      this.fields.delete(key);
    }
    keys.forEach((key, index) => {
      if (!this.fields.has(key)) this.fields.set(key, new Field(key, isArray(values[key]), this.onSent));
      const field = this.fields.get(key);
      if (!field.input.isConnected) this.list.append(field.label, field.input, field.note);
      setText(field.label, names.indexOf(names[index]) === names.lastIndexOf(names[index]) ? names[index] : key);
      field.label.classList.toggle("starting", starting.includes(key));
      field.show(values[key], waiting[key], takenBack, askedAt);
    });
  }

  // Text that was not sent must not pass for the world's.
  revert() { for (const field of this.fields.values()) if (field.isEdited || field.isRefused) field.revert(); }

  get sent() { return Promise.all([...this.fields.values()].map(({ sending }) => sending)); }
}
