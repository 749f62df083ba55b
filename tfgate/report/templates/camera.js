// Pans and zooms the graph, by mouse, finger and keyboard.

// Below this scale the names are too small to read, so a scene opens closer and the rest is a pan away.
const LEGIBLE = 0.8;
const MARGIN = 24;
const PAN_KEYS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };

class Camera {
  // Where the drawing's corner is in the frame, and its scale.
  view = { x: 0, y: 0, scale: 1 };
  placed = { centres: new Map(), width: 0, height: 0 };
  // Whether the press that is under way has moved the drawing, so that its end is no click.
  hasDragged = false;
  #pointers = new Map();

  constructor(frame, world) {
    this.frame = frame;
    this.world = world;
    frame.addEventListener("pointerdown", (event) => this.#press(event));
    frame.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    frame.addEventListener("keydown", (event) => this.#key(event));
    addEventListener("pointermove", (event) => this.#drag(event));
    for (const end of ["pointerup", "pointercancel"]) {
      addEventListener(end, (event) => this.#pointers.delete(event.pointerId));
    }
    addEventListener("resize", () => this.move(this.view));
  }

  get size() {
    const { clientWidth: width, clientHeight: height } = this.frame.parentNode;
    return { width, height };
  }

  // The scale at which a drawing just fits.
  fitting({ width, height }) {
    return Math.min((this.size.width - 2 * MARGIN) / width, (this.size.height - 2 * MARGIN) / height);
  }

  move(view) {
    this.view = view;
    this.world.setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.scale})`);
    this.world.classList.toggle("far", view.scale < 0.3);
    const { centres } = this.placed;
    const seen = [...centres.keys()].filter(this.#seer()).length;
    $("in-view").hidden = seen === centres.size;
    $("in-view").textContent = `${figure(seen)} of ${figure(centres.size)} in view`;
  }

  // Shows all of a new drawing if it can then be read, and otherwise the part around `start`.
  open(placed, start) {
    this.placed = placed;
    if (start && this.fitting(placed) < LEGIBLE) this.#centreOn(start, LEGIBLE);
    else this.fit();
  }

  fit() {
    const scale = clamp(this.fitting(this.placed), 0.002, 1.15);
    const [x, y] = ["width", "height"].map((side) => (this.size[side] - this.placed[side] * scale) / 2);
    this.move({ x, y, scale });
  }

  reveal(node) {
    if (!this.placed.centres.has(node) || (this.#seer(MARGIN * 2)(node) && this.view.scale >= LEGIBLE))
      return;
    this.#centreOn(node, Math.max(this.view.scale, LEGIBLE));
  }

  zoom(factor, [px, py] = [this.size.width / 2, this.size.height / 2]) {
    const { x, y, scale } = this.view;
    const by = clamp(scale * factor, 0.002, 3) / scale;
    this.move({ x: px - (px - x) * by, y: py - (py - y) * by, scale: scale * by });
  }

  #pan(dx, dy) {
    this.move({ ...this.view, x: this.view.x + dx, y: this.view.y + dy });
  }

  // A test of whether a node's centre is in the frame.
  #seer(margin = 0) {
    const [{ x, y, scale }, { width, height }] = [this.view, this.size];
    const isWithin = (at, room) => at > margin && at < room - margin;
    return (node) => {
      const [cx, cy] = this.placed.centres.get(node);
      return isWithin(x + cx * scale, width) && isWithin(y + cy * scale, height);
    };
  }

  #centreOn(node, scale) {
    const centre = this.placed.centres.get(node);
    const [x, y] = ["width", "height"].map((side, axis) => {
      const spare = this.size[side] - this.placed[side] * scale;
      if (spare > 2 * MARGIN) return spare / 2;
      return clamp(this.size[side] / 2 - centre[axis] * scale, spare - MARGIN, MARGIN);
    });
    this.move({ x, y, scale });
  }

  #pointOf(event) {
    const corner = this.frame.getBoundingClientRect();
    return [event.clientX - corner.left, event.clientY - corner.top];
  }

  #press(event) {
    if (event.isPrimary) this.#pointers.clear();
    this.#pointers.set(event.pointerId, this.#pointOf(event));
    this.hasDragged = false;
  }

  // One pointer pans. Two pan by their middle, and zoom by their distance.
  #drag(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before || !event.buttons) return;
    const now = this.#pointOf(event);
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.hasDragged ||= distance(now, before) > 4;
    if (!this.hasDragged) return;
    this.#pointers.set(event.pointerId, now);
    const other = [...this.#pointers.values()].find((point) => point !== now);
    // On a narrow screen, one finger that moves up or down scrolls the page.
    const isScrolling = !other && event.pointerType === "touch" && narrowScreen.matches;
    const [dx, dy] = [0, 1].map((axis) => (now[axis] - before[axis]) / this.#pointers.size);
    this.#pan(dx, isScrolling ? 0 : dy);
    if (!other) return;
    const middle = [0, 1].map((axis) => (now[axis] + other[axis]) / 2);
    this.zoom(distance(now, other) / (distance(before, other) || 1), middle);
  }

  #wheel(event) {
    // On a narrow screen the page itself scrolls, and the graph must let it.
    if (narrowScreen.matches && !event.ctrlKey) return;
    event.preventDefault();
    const speed = event.deltaMode ? 30 : event.ctrlKey ? 5 : 1;
    this.zoom(Math.exp(-clamp(event.deltaY * speed, -200, 200) / 500), this.#pointOf(event));
  }

  #key(event) {
    if (!PAN_KEYS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#pan(...PAN_KEYS[event.key]);
  }
}
