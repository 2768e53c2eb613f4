// The picture, with all that belongs to it: its gestures, its legends, and the entity or cell that is inspected.

import { ask } from "../api.js";
import { bind, choices } from "../choices.js";
import { hint, listen } from "./gestures.js";
import { Layers } from "./layers.js";
import { Scene } from "./scene.js";
import { byId, clamp, element, number, rebuild, setText, showRows } from "../shared.js";

export class Viewer {
  // `isLive()` says whether the world can be asked.
  constructor(isLive) {
    const changed = () => this.changed();
    Object.assign(this, { isLive, isStale: true, scene: new Scene(byId("scene")), layers: new Layers(changed) });
    const { camera, canvas } = this.scene;
    listen(camera, {
      move: (hasPanned) => {
        if (hasPanned && this.scene.ringed) choices.follow = byId("follow").checked = false;
        this.changed();
      },
      click: (...where) => this.scene.picture && this.isLive() && this.inspect(this.scene.subjectAt(...where)),
      hover: (x, y) => this.showPlace(x, y),
      escape: () => this.inspect(null),
    });
    for (const id of ["space", "cells", "clusters", "follow"]) bind(byId(id), changed);
    byId("forget").addEventListener("click", () => this.inspect(null));
    byId("fit").addEventListener("click", () => { camera.reset(); this.changed(); });
    for (const event of ["focus", "blur"]) canvas.addEventListener(event, () => setText(byId("hint"), hint(camera)));
    new ResizeObserver(changed).observe(canvas);
  }

  changed() {
    this.isStale = true;
    this.follow();
    this.scene.redraw();
  }

  // While the whole world is in sight, the ring follows the subject. Closer in, the camera does too.
  follow() {
    const { camera, ringed } = this.scene;
    if (ringed && choices.follow && choices.subject.key.length === 1 && camera.view.zoom > 1) camera.lookAt(ringed);
  }

  inspect(subject) {
    Object.assign(choices, { subject, follow: byId("follow").checked = true });
    this.scene.ringed = null;
    if (!subject) byId("inspector").hidden = true;
    this.changed();
  }

  showPlace(x, y) {
    const { camera, picture } = this.scene;
    const digits = clamp(Math.ceil(Math.log10(camera.scale)), 0, 12);
    const place = x === undefined || picture?.space !== "map" || camera.dims === 3 ? [] : camera.unproject(x, y);
    setText(byId("where"), place.map((part, axis) => (part + this.scene.origin[axis]).toFixed(digits)).join(", "));
  }

  showSubject({ layer, key }, found) {
    const isNew = this.shown !== key;
    [this.shown, byId("inspector").hidden] = [key, false];
    byId("following").hidden = key.length > 1 || !found?.place;
    setText(byId("subject"), key.length > 1 ? `${layer} [${key.join(", ")}]` : `${layer} ${number(key[0])}`);
    if (found) showRows(byId("fields"), found.fields);
    else rebuild(byId("fields"), null, () => [element("span", "dim", "It is no longer in the world.")]);
    if (isNew) byId("inspector").scrollIntoView({ block: "nearest" });
    this.scene.ringed = found?.place;
    this.follow();
  }

  // The last picture of a world `isWhole`, since no other can follow a pan. It gives an error, if there was one.
  async update(isWhole = false) {
    this.isStale = false;
    const { space, cells, clusters, switches, colours, pins, slices, subject } = choices;
    const { camera } = this.scene;
    const window = isWhole || !this.scene.picture || (space ?? camera.space) !== camera.space ? null : camera.window();
    const picture = await ask("picture", { space, window, cells, clusters, switches, colours, pins, slices, subject });
    if (picture.error) return picture.problem ? "" : picture.error;
    for (const { arrays } of picture.layers) {
      for (const key of Object.keys(arrays)) arrays[key] = picture.take(arrays[key]);
    }
    this.scene.show(picture);
    this.layers.show(picture);
    if (subject && subject === choices.subject) this.showSubject(subject, picture.subject);
    byId("space").hidden = picture.spaces.length < 2;
    if (space === choices.space && byId("space").value !== picture.space) byId("space").value = picture.space;
    setText(byId("hint"), hint(camera));
    this.isStale ||= picture.space === "map" && String(window) !== String(camera.window());
    return "";
  }
}
