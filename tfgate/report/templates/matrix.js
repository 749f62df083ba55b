// Each row needs the columns that are marked in it. Only the part in view is painted.
// A "spot" is a row, a column, or both. A "cell" is a spot with an edge.

const SLANT = Math.PI / 3;
// The room between a name and the grid, and the least room from one name to the next.
const NAME_GAP = 6;
const NAME_PITCH = 16;
const SLANT_ROOM = 130;
const STATE_TONES = {
  added: "green",
  removed: "red",
  changed: "amber",
  affected: "blue",
  failed: "red",
  held: "amber",
  unknown: "violet",
};
const MATRIX_KEYS = {
  ArrowRight: { along: "row", step: 1 },
  ArrowLeft: { along: "row", step: -1 },
  ArrowDown: { along: "column", step: 1 },
  ArrowUp: { along: "column", step: -1 },
};

// A name for each stage that tells it from the others, and the width that they take, which is at most `room`.
function fittedNames(list, room) {
  const most = Math.max(Math.floor(room / 7.5), 8);
  const nameOf = (stage) => (stage.kind === "stack" ? stage.name : stage.id);
  const choices = (stage) =>
    [most, most + 4, most + 8, most + 12, Infinity].map((length) => clipped(nameOf(stage), length));
  const names = distinctNames(list, choices);
  const texts = list.map((stage) => `${STATES[stage.state].sign} ${names.get(stage)}`.trim());
  const widest = texts.reduce((found, text) => Math.max(found, textWidth(text, "700 12px")), 0);
  return { texts, width: Math.min(widest, room) };
}

class MatrixView {
  frame = $("matrix");
  #sheet = this.frame.querySelector("canvas");
  #pen = this.#sheet.getContext("2d");
  #rows = stages.filter((stage) => stage.ins.length);
  #columns = stages.filter((stage) => stage.outs.length);
  #cells;
  #rowNames;
  #columnNames;
  // The room for the names, and the side of a cell.
  #left = 0;
  #top = 0;
  #size = 18;
  #selected;
  // The spot that is selected, from which the arrow keys move, and the one under the pointer.
  #spot = {};
  #hovered;

  constructor() {
    const [rowOf, columnOf] = [this.#rows, this.#columns].map(
      (list) => new Map(list.map((stage, place) => [stage, place])),
    );
    this.#cells = edges.map((edge) => ({
      edge,
      row: rowOf.get(edge.target),
      column: columnOf.get(edge.source),
    }));
    dressed(this.#sheet, {
      pointermove: (event) => this.#hover(this.#spotAt(event)),
      pointerleave: () => this.#hover(undefined),
      click: (event) => this.#choose(this.#spotAt(event)),
    });
    dressed(this.frame, { keydown: (event) => this.#key(event), scroll: () => this.paint() });
    new ResizeObserver(() => this.#measure()).observe(this.frame);
  }

  show({ selected }) {
    if (selected !== this.#selected) this.#spot = this.#spotOf(selected);
    this.#selected = selected;
    this.#measure();
  }

  #spotOf(thing) {
    const placeIn = (list) => (list.includes(thing) ? list.indexOf(thing) : undefined);
    return (
      this.#cells.find((cell) => cell.edge === thing) ?? {
        row: placeIn(this.#rows),
        column: placeIn(this.#columns),
      }
    );
  }

  #measure() {
    if (this.frame.hidden) return;
    const { clientWidth, clientHeight } = this.frame;
    this.#rowNames = fittedNames(this.#rows, Math.min(clientWidth * 0.45, 320));
    this.#columnNames = fittedNames(this.#columns, Math.min(clientHeight * 0.4, 300));
    this.#left = this.#rowNames.width + 3 * NAME_GAP;
    this.#top = this.#columnNames.width * Math.sin(SLANT) + 3 * NAME_GAP;
    this.paint();
  }

  // When cells are small, only every so many rows and columns have a name.
  get #stride() {
    return Math.ceil(NAME_PITCH / this.#size);
  }

  #x(column) {
    return this.#left + column * this.#size - this.frame.scrollLeft;
  }

  #y(row) {
    return this.#top + row * this.#size - this.frame.scrollTop;
  }

  // The rows or columns that have a name on the screen.
  #named(list, scroll, room) {
    const places = [];
    const first = Math.max(Math.ceil((scroll / this.#size - 0.5) / this.#stride), 0) * this.#stride;
    const end = Math.min(list.length, (scroll + room) / this.#size);
    for (let place = first; place < end; place += this.#stride) places.push(place);
    return places;
  }

  get #namedRows() {
    return this.#named(this.#rows, this.frame.scrollTop, this.frame.clientHeight - this.#top);
  }

  get #namedColumns() {
    return this.#named(this.#columns, this.frame.scrollLeft, this.frame.clientWidth - this.#left);
  }

  #spotAt({ offsetX: x, offsetY: y }) {
    const nearest = (places, distanceOf) =>
      places.find((place) => Math.abs(distanceOf(place + 0.5)) <= (this.#stride * this.#size) / 2);
    if (y < this.#top) {
      // A column's name leans to the right, so the pointer is followed down the slant to the name's foot.
      const foot = x - (this.#top - NAME_GAP - y) / Math.tan(SLANT);
      return { column: nearest(this.#namedColumns, (place) => this.#x(place) - foot) };
    }
    if (x < this.#left) return { row: nearest(this.#namedRows, (place) => this.#y(place) - y) };
    const [row, column] = [y - this.#y(0), x - this.#x(0)].map((offset) => Math.floor(offset / this.#size));
    if (!this.#rows[row] || !this.#columns[column]) return {};
    return this.#cells.findLast((cell) => cell.row === row && cell.column === column) ?? { row, column };
  }

  #hover(spot) {
    this.#hovered = spot;
    this.#sheet.title = present([this.#rows[spot?.row]?.id, this.#columns[spot?.column]?.id]).join(" × ");
    this.paint();
  }

  #choose(spot, options) {
    this.#spot = spot;
    this.#selected = spot.edge ?? this.#rows[spot.row] ?? this.#columns[spot.column];
    this.#hovered = undefined;
    page.select(this.#selected, options);
  }

  // The next mark along the row or the column, and after its last one the first of the next.
  #next({ along, step }) {
    const spot = this.#spot;
    // From a name, the way leads into its own row or column.
    const isName = !spot.edge && (spot.row === undefined || spot.column === undefined);
    const major = isName ? (spot.column === undefined ? "row" : "column") : along;
    const minor = major === "row" ? "column" : "row";
    const order = (a, b) => step * (a[major] - (b[major] ?? -1) || a[minor] - (b[minor] ?? -step * Infinity));
    return this.#cells.filter((cell) => order(cell, spot) > 0).sort(order)[0];
  }

  #key(event) {
    if (event.key === "Enter") this.#choose(this.#spot, { focus: true });
    if (!MATRIX_KEYS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const cell = this.#next(MATRIX_KEYS[event.key]);
    if (!cell) return;
    this.#scrollTo(cell);
    this.#choose(cell, { replace: true });
  }

  #scrollTo({ row, column }) {
    const shift = (at, start, end) => (at < start || at > end - this.#size ? at - (start + end) / 2 : 0);
    const { clientWidth, clientHeight } = this.frame;
    this.frame.scrollBy(
      shift(this.#x(column), this.#left, clientWidth),
      shift(this.#y(row), this.#top, clientHeight),
    );
  }

  paint() {
    if (this.frame.hidden) return;
    const { clientWidth: width, clientHeight: height } = this.frame;
    Object.assign(this.#sheet.parentNode.style, {
      width: `${this.#left + this.#columns.length * this.#size + SLANT_ROOM}px`,
      height: `${this.#top + this.#rows.length * this.#size + 60}px`,
    });
    Object.assign(this.#sheet.style, { width: `${width}px`, height: `${height}px` });
    Object.assign(this.#sheet, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    this.#pen.scale(devicePixelRatio, devicePixelRatio);
    this.#pen.textBaseline = "middle";
    const colours = this.#colours();
    this.#paintGrid(colours);
    this.#paintMarks(colours, width, height);
    this.#fill(colours.ground, 0, 0, this.#left, height);
    this.#fill(colours.ground, 0, 0, width, this.#top);
    this.#paintNames(colours);
  }

  // A custom property holds both themes' colours, and only a real property picks one.
  #colours() {
    const resolved = (name) => {
      this.#sheet.style.color = `var(--${name})`;
      return [name, getComputedStyle(this.#sheet).color];
    };
    return Object.fromEntries(
      ["ground", "card", "ink", "soft", "rule", "blue", "green", "amber", "red", "violet"].map(resolved),
    );
  }

  #fill(colour, ...area) {
    this.#pen.fillStyle = colour;
    this.#pen.fillRect(...area);
  }

  #paintGrid(colours) {
    const [x, y, size] = [this.#x(0), this.#y(0), this.#size];
    const [width, height] = [this.#columns.length * size, this.#rows.length * size];
    this.#fill(colours.card, x, y, width, height);
    for (const row of this.#namedRows) this.#fill(colours.rule, x, this.#y(row), width, 1);
    for (const column of this.#namedColumns) this.#fill(colours.rule, this.#x(column), y, 1, height);
    this.#pen.globalAlpha = 0.12;
    for (const { row, column } of present([this.#spot, this.#hovered])) {
      this.#fill(colours.blue, x, this.#y(row), width, Math.max(size, 2));
      this.#fill(colours.blue, this.#x(column), y, Math.max(size, 2), height);
    }
    this.#pen.globalAlpha = 1;
  }

  #paintMarks(colours, width, height) {
    const size = this.#size;
    const inset = size >= 8 ? 2 : 0;
    const side = Math.max(size - 1.5 * inset, 2);
    Object.assign(this.#pen, { textAlign: "center", font: `700 ${clamp(size - 4, 1, 14)}px ${FONT}` });
    for (const cell of this.#cells) {
      const [x, y] = [this.#x(cell.column), this.#y(cell.row)];
      if (x < this.#left - size || y < this.#top - size || x > width || y > height) continue;
      const { tone, sign } = EDGE_LOOKS[lookOf(cell.edge)];
      if (cell === this.#spot) this.#fill(colours.ink, x - 1, y - 1, size + 3, size + 3);
      this.#fill(colours[tone], x + inset, y + inset, side, side);
      this.#pen.fillStyle = colours.card;
      if (size >= 12) this.#pen.fillText(sign, x + size / 2 + 0.5, y + size / 2 + 1);
    }
  }

  #paintNames(colours) {
    const pen = this.#pen;
    const on = this.#hovered ?? this.#spot;
    const write = (stage, text, width, isOn) => {
      pen.font = `${isOn ? 700 : 400} 12px ${FONT}`;
      pen.fillStyle = colours[STATE_TONES[stage.state] ?? "ink"];
      pen.fillText(text, 0, 0, width);
    };
    for (const row of this.#namedRows) {
      pen.save();
      pen.textAlign = "right";
      pen.translate(this.#left - NAME_GAP, this.#y(row + 0.5));
      write(this.#rows[row], this.#rowNames.texts[row], this.#rowNames.width, row === on.row);
      pen.restore();
    }
    for (const column of this.#namedColumns) {
      pen.save();
      pen.textAlign = "left";
      pen.translate(this.#x(column + 0.5), this.#top - NAME_GAP);
      pen.rotate(-SLANT);
      write(
        this.#columns[column],
        this.#columnNames.texts[column],
        this.#columnNames.width,
        column === on.column,
      );
      pen.restore();
    }
  }

  reveal() {
    this.#scrollTo(this.#spot);
  }

  focus() {
    this.frame.focus({ preventScroll: true });
  }

  zoom(factor) {
    const { size, x, y } = this.memory;
    const by = clamp(size * factor, 0.05, 30) / size;
    this.memory = { size: size * by, x: x * by, y: y * by };
  }

  fit() {
    const across = (this.frame.clientWidth - this.#left - SLANT_ROOM) / this.#columns.length;
    const down = (this.frame.clientHeight - this.#top - 60) / this.#rows.length;
    this.zoom(Math.min(across, down) / this.#size);
  }

  get memory() {
    return { size: this.#size, x: this.frame.scrollLeft, y: this.frame.scrollTop };
  }

  set memory({ size, x, y }) {
    this.#size = size;
    this.paint();
    this.frame.scrollTo(x, y);
  }
}
