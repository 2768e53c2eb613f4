// From the world to the canvas. A 3D world is turned about its centre and projected without perspective.

export class Camera {
  constructor(canvas, onChange) {
    Object.assign(this, { canvas, onChange, lo: [0, 0], hi: [1, 1] });
    this.reset();
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
    canvas.addEventListener("pointermove", (event) => event.buttons && this.drag(event));
    canvas.addEventListener("contextmenu", (event) => this.dims === 3 && event.preventDefault());
    canvas.addEventListener("dblclick", () => { this.reset(); onChange(); });
  }

  get dims() { return this.lo.length; }

  reset() { Object.assign(this, { zoom: 1, panX: 0, panY: 0, yaw: 0.6, pitch: 0.45 }); }

  // Canvas pixels per world unit.
  get scale() {
    const sides = this.hi.map((hi, axis) => hi - this.lo[axis]);
    const [wide, high] = this.dims === 3 ? Array(2).fill(Math.hypot(...sides)) : sides;
    return 0.99 * this.zoom * Math.min(this.canvas.width / wide, this.canvas.height / high);
  }

  // x on the canvas is across · (x, y, z, 1), and y is down · (x, y, z, 1).
  matrix() {
    const { scale, yaw, pitch, canvas } = this;
    const [sin, cos] = [Math.sin(yaw), Math.cos(yaw)];
    const rows = this.dims === 3
      ? [[cos, -sin, 0], [-sin * Math.sin(pitch), -cos * Math.sin(pitch), -Math.cos(pitch)]]
      : [[1, 0, 0], [0, -1, 0]];
    const middles = [canvas.width / 2 + this.panX * scale, canvas.height / 2 + this.panY * scale];
    return rows.map((row, index) => {
      const centre = this.lo.reduce((sum, lo, axis) => sum + row[axis] * (lo + this.hi[axis]) / 2, 0);
      return [...row.map((part) => part * scale), middles[index] - centre * scale];
    });
  }

  // The part of a 2D world that is on the canvas, with a margin for panning.
  window() {
    if (this.dims === 3 || this.zoom <= 1) return null;
    const [across, down] = this.matrix();
    const x = (share) => (share * this.canvas.width - across[3]) / across[0];
    const y = (share) => (share * this.canvas.height - down[3]) / down[1];
    return [x(-0.1), y(1.1), x(1.1), y(-0.1)];
  }

  get ratio() { return this.canvas.width / this.canvas.clientWidth; }

  wheel(event) {
    event.preventDefault();
    const before = this.scale;
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.zoom = Math.min(Math.max(this.zoom * Math.exp(-pixels / 400), 0.05), 1e5);
    const shrink = 1 / this.scale - 1 / before; // the point under the pointer stays there
    this.panX += (event.offsetX * this.ratio - this.canvas.width / 2) * shrink;
    this.panY += (event.offsetY * this.ratio - this.canvas.height / 2) * shrink;
    this.onChange();
  }

  drag(event) {
    if (this.dims === 3 && event.buttons === 1 && !event.shiftKey) {
      this.yaw += event.movementX / 200;
      this.pitch = Math.min(Math.max(this.pitch + event.movementY / 200, -Math.PI / 2), Math.PI / 2);
    } else {
      this.panX += event.movementX * this.ratio / this.scale;
      this.panY += event.movementY * this.ratio / this.scale;
    }
    this.onChange();
  }
}
