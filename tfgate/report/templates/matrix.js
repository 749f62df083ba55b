// Each row needs the columns that are marked in it. Only the part in view is painted.

const matrix = (() => {
  const frame = $("matrix");
  const sheet = frame.querySelector("canvas");
  const pen = sheet.getContext("2d");
  const rows = stages.filter((stage) => stage.ins.length);
  const columns = stages.filter((stage) => stage.outs.length);
  const [rowOf, columnOf] = [rows, columns].map((list) => new Map(list.map((stage, place) => [stage, place])));
  const cells = edges
    .map((edge) => ({ edge, row: rowOf.get(edge.target), column: columnOf.get(edge.source) }))
    .sort((a, b) => a.row - b.row || a.column - b.column);
  const label = (stage) => `${STATES[stage.state][0]} ${clipped(stage.kind === "stack" ? stage.name : stage.id, 38)}`.trim();
  const margin = (list) => 30 + 6.8 * list.reduce((most, stage) => Math.max(most, label(stage).length), 0);
  const [left, top] = [margin(rows), Math.min(margin(columns) * 0.87, 250)];
  const SIGNS = { added: "+", removed: "−", cycle: "↻" };
  const TONES = { added: "green", removed: "red", cycle: "red", changed: "amber", affected: "blue", failed: "red" };
  let size = 18;
  let cursor = null;
  let chosen = null;

  // A custom property holds both themes' colours, and only a real property picks one.
  function colours() {
    const names = ["ground", "card", "ink", "soft", "rule", "blue", "green", "amber", "red"];
    const resolved = (name) => ((sheet.style.color = `var(--${name})`), getComputedStyle(sheet).color);
    return Object.fromEntries(names.map((name) => [name, resolved(name)]));
  }

  function paint() {
    if (frame.hidden) return;
    const [width, height, colour] = [frame.clientWidth, frame.clientHeight, colours()];
    const extent = { width: `${left + columns.length * size + 130}px`, height: `${top + rows.length * size + 60}px` };
    Object.assign(sheet.parentNode.style, extent, { minWidth: "100%", minHeight: "100%" });
    Object.assign(sheet.style, { width: `${width}px`, height: `${height}px` });
    Object.assign(sheet, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    pen.scale(devicePixelRatio, devicePixelRatio);
    const xOf = (column) => left + column * size - frame.scrollLeft;
    const yOf = (row) => top + row * size - frame.scrollTop;
    const [wide, tall] = [columns.length * size, rows.length * size];
    const fill = (name, ...area) => ((pen.fillStyle = colour[name]), pen.fillRect(...area));
    const inView = (scroll, room, count, each) => {
      const stride = Math.ceil(16 / size);
      const first = Math.ceil(scroll / size / stride) * stride;
      for (let place = first; place < Math.min(count, (scroll + room) / size); place += stride) each(place);
    };
    fill("card", xOf(0), yOf(0), wide, tall);
    if (size >= 8) {
      inView(frame.scrollTop, height, rows.length + 1, (row) => fill("rule", xOf(0), yOf(row), wide, 1));
      inView(frame.scrollLeft, width, columns.length + 1, (column) => fill("rule", xOf(column), yOf(0), 1, tall));
    }
    const [row, column] = [cursor?.row ?? rowOf.get(chosen), cursor?.column ?? columnOf.get(chosen)];
    pen.globalAlpha = 0.14;
    fill("blue", xOf(0), yOf(row), wide, Math.max(size, 2));
    fill("blue", xOf(column), yOf(0), Math.max(size, 2), tall);
    pen.globalAlpha = 1;
    pen.textBaseline = "middle";
    pen.textAlign = "center";
    pen.font = `700 ${Math.min(size - 4, 14)}px sans-serif`;
    const inset = size >= 8 ? 2 : 0;
    for (const { edge, ...cell } of cells) {
      const [x, y, side] = [xOf(cell.column), yOf(cell.row), Math.max(size - 1.5 * inset, 2)];
      if (x < left - size || y < top - size || x > width || y > height) continue;
      const tone = edge.undeclared ? "amber" : (TONES[edge.state] ?? (edge.carries ? "blue" : "soft"));
      fill(tone, x + inset, y + inset, side, side);
      pen.fillStyle = colour.card;
      const sign = edge.undeclared ? "!" : (SIGNS[edge.state] ?? (edge.carries ? "→" : ""));
      if (size >= 12) pen.fillText(sign, x + size / 2 + 0.5, y + size / 2 + 1);
    }
    fill("ground", 0, 0, left, height);
    fill("ground", 0, 0, width, top);
    const write = (stage, isOn, x, y) => {
      pen.font = `${isOn ? 700 : 400} 12px ${getComputedStyle(frame).fontFamily}`;
      pen.fillStyle = colour[TONES[stage.state] ?? "ink"];
      pen.fillText(label(stage), x, y);
    };
    pen.textAlign = "right";
    inView(frame.scrollTop, height, rows.length, (place) => write(rows[place], place === row, left - 8, yOf(place + 0.5)));
    pen.textAlign = "left";
    inView(frame.scrollLeft, width, columns.length, (place) => {
      pen.save();
      pen.translate(xOf(place + 0.5), top - 6);
      pen.rotate(-Math.PI / 3);
      write(columns[place], place === column, 0, 0);
      pen.restore();
    });
  }

  function point(event) {
    const column = Math.floor((event.offsetX - left + frame.scrollLeft) / size);
    const row = Math.floor((event.offsetY - top + frame.scrollTop) / size);
    return { row: event.offsetY > top ? row : undefined, column: event.offsetX > left ? column : undefined };
  }

  function scrollTo({ row, column }) {
    frame.scrollTo(
      column === undefined ? frame.scrollLeft : column * size - (frame.clientWidth - left) / 2,
      row === undefined ? frame.scrollTop : row * size - (frame.clientHeight - top) / 2,
    );
  }

  function resize(to) {
    const factor = clamp(to, 0.05, 30) / size;
    const [x, y] = [frame.scrollLeft * factor, frame.scrollTop * factor];
    size *= factor;
    paint();
    frame.scrollTo(x, y);
  }

  sheet.addEventListener("pointermove", (event) => {
    cursor = point(event);
    sheet.title = [rows[cursor.row]?.id, columns[cursor.column]?.id].filter(Boolean).join(" × ");
    paint();
  });
  sheet.addEventListener("pointerleave", () => ((cursor = null), paint()));
  sheet.addEventListener("click", (event) => {
    const { row, column } = point(event);
    const cell = cells.find((cell) => cell.row === row && cell.column === column);
    page.select(cell?.edge ?? rows[row] ?? columns[column]);
  });
  frame.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter") page.select(cursor?.edge, { focus: true });
    if (!step || !cells.length) return;
    event.preventDefault();
    cursor = cells[clamp(cells.indexOf(cursor) + step, 0, cells.length - 1)];
    scrollTo(cursor);
    page.select(cursor.edge);
  });
  frame.addEventListener("scroll", paint);
  new ResizeObserver(paint).observe(frame);

  return {
    paint,
    zoom: (factor) => resize(size * factor),
    fit: () => resize(Math.min((frame.clientWidth - left - 130) / columns.length, (frame.clientHeight - top - 60) / rows.length)),
    light: (thing) => ((chosen = thing), paint()),
    reveal: (stage) => scrollTo({ row: rowOf.get(stage), column: columnOf.get(stage) }),
  };
})();
