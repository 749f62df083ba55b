// Draws a scene as SVG, and pans and zooms it.

const canvas = (() => {
  const frame = $("graph");
  const world = $("world");
  const ruler = document.createElement("canvas").getContext("2d");
  const font = getComputedStyle(document.body).fontFamily;
  const RADII = { stack: 5, deploy: 12, probe: 23, check: 23, approval: 23, data: 12, output: 23 };
  // Below this scale no text can be read, so a scene opens closer and the rest is a pan away.
  const LEGIBLE = 0.55;
  let elements = new Map();
  let things = new Map();
  let placed = { centres: new Map(), width: 0, height: 0 };
  let [x, y, scale] = [0, 0, 1];

  function measure(text, style) {
    ruler.font = `${style} ${font}`;
    return ruler.measureText(text).width;
  }

  const subtitle = (node) => node.sub ?? [node.kind, node.state !== "unchanged" && STATES[node.state][1]].filter(Boolean).join(" · ");
  const title = (node) => clipped(node.title ?? node.name, 44);
  const indent = (node) => (STATES[node.state][0] ? 38 : 14);
  const widthOf = (node) => indent(node) + 14 + Math.max(measure(title(node), "600 13px"), measure(subtitle(node), "11.5px"));

  function box(node, width) {
    const [cx, cy] = placed.centres.get(node);
    const sign = STATES[node.state][0];
    return svg(
      "g",
      {
        class: `node ${node.state}`,
        transform: `translate(${cx - width / 2} ${cy - BOX_HEIGHT / 2})`,
        tabindex: 0,
        role: "button",
        "aria-label": [node.id, node.kind, STATES[node.state][1], node.alert].filter(Boolean).join(", "),
        "data-id": node.id,
      },
      svg("title", {}, node.id),
      svg("rect", { class: "box", width, height: BOX_HEIGHT, rx: RADII[node.kind] ?? 5 }),
      sign && [svg("circle", { cx: 20, cy: 23, r: 10 }), svg("text", { class: "sign", x: 20, y: 27 }, sign)],
      svg("text", { class: "name", x: indent(node), y: 20 }, title(node)),
      svg("text", { class: "sub", x: indent(node), y: 36 }, subtitle(node)),
      node.alert &&
        svg(
          "g",
          { class: "alert", transform: `translate(${width - 62} -10)` },
          svg("rect", { width: 76, height: 17, rx: 8.5 }),
          svg("text", { x: 38, y: 12 }, `! ${node.alert}`),
        ),
    );
  }

  function arrow(edge, { path, middle }) {
    const isNamed = edge.state !== "plain" && (edge.state !== "cycle" || cyclic.length < 12);
    const words = [isNamed && edge.state, edge.undeclared && "not declared"];
    const label = words.filter(Boolean).join(", ");
    const classes = ["edge", edge.state, edge.undeclared && "undeclared", edge.carries && "carries"];
    return svg(
      "g",
      { class: classes.filter(Boolean).join(" "), "data-from": edge.source.id, "data-to": edge.target.id },
      svg("path", { class: "hit", d: path }),
      svg("path", { class: "wire", d: path }),
      label && svg("text", { x: middle[0], y: middle[1] + 4 }, label),
    );
  }

  const fitting = ({ width, height }) => Math.min((frame.clientWidth - 56) / width, (frame.clientHeight - 44) / height);

  function move(newX, newY, newScale = scale) {
    [x, y, scale] = [newX, newY, newScale];
    world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    world.classList.toggle("far", scale < 0.22);
  }

  function fit() {
    const to = clamp(fitting(placed), 0.002, 1.15);
    move((frame.clientWidth - placed.width * to) / 2, (frame.clientHeight - placed.height * to) / 2, to);
  }

  function centreOn(node, to) {
    const [cx, cy] = placed.centres.get(node);
    const along = (room, size, at) =>
      size * to < room - 40 ? (room - size * to) / 2 : clamp(room / 2 - at * to, room - size * to - 28, 28);
    move(along(frame.clientWidth, placed.width, cx), along(frame.clientHeight, placed.height, cy), to);
  }

  function reveal(node) {
    const [cx, cy] = placed.centres.get(node) ?? [];
    const inside = (at, room) => at > 20 && at < room - 20;
    const isSeen = inside(x + cx * scale, frame.clientWidth) && inside(y + cy * scale, frame.clientHeight);
    if (cx !== undefined && !(isSeen && scale >= LEGIBLE)) centreOn(node, Math.max(scale, 0.85));
  }

  function zoom(factor, px = frame.clientWidth / 2, py = frame.clientHeight / 2) {
    const to = clamp(scale * factor, 0.002, 3);
    move(px - ((px - x) * to) / scale, py - ((py - y) * to) / scale, to);
  }

  function draw(scene) {
    const widths = new Map(scene.nodes.map((node) => [node, Math.ceil(widthOf(node))]));
    const aspect = frame.clientWidth / frame.clientHeight;
    const [across, down] = [false, true].map((downwards) => layOut(widths, scene.edges, downwards, aspect));
    placed = Math.min(fitting(down), 1) > Math.min(fitting(across), 1) ? down : across;
    elements = new Map([
      ...scene.edges.map((edge, place) => [edge, arrow(edge, placed.curves[place])]),
      ...scene.nodes.map((node) => [node, box(node, widths.get(node))]),
    ]);
    things = new Map([...elements].map(([thing, element]) => [element, thing]));
    world.classList.remove("picked");
    world.replaceChildren(svg("g", {}, [...elements.values()]));
    if (fitting(placed) < LEGIBLE && scene.start) centreOn(scene.start, 0.75);
    else fit();
  }

  // `lit` holds the nodes and edges that stay bright. With none, all do.
  function light(selected, lit) {
    world.classList.toggle("picked", Boolean(lit) && elements.has(selected));
    for (const [thing, element] of elements) {
      element.classList.toggle("lit", Boolean(lit?.has(thing)));
      element.classList.toggle("selected", thing === selected);
    }
  }

  const thingAt = (event) => things.get(event.target.closest(".node, .edge"));
  let drag = null;
  frame.addEventListener("pointerdown", (event) => (drag = { x: event.clientX - x, y: event.clientY - y, moved: false }));
  addEventListener("pointermove", (event) => {
    if (!drag || !event.buttons) return;
    const [newX, newY] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.moved ||= Math.hypot(newX - x, newY - y) > 4;
    if (drag.moved) move(newX, newY);
  });
  addEventListener("pointerup", () => setTimeout(() => (drag = null)));
  frame.addEventListener("click", (event) => drag?.moved || page.select(thingAt(event)));
  frame.addEventListener("dblclick", (event) => page.open(thingAt(event)));
  frame.addEventListener("focusin", (event) => drag || reveal(thingAt(event)));
  frame.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const corner = frame.getBoundingClientRect();
      const amount = clamp(event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1), -200, 200);
      zoom(Math.exp(-amount / 500), event.clientX - corner.left, event.clientY - corner.top);
    },
    { passive: false },
  );
  frame.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
    if (step) move(x + step[0], y + step[1]);
    else if (event.key === "Enter" || event.key === " ") page.select(thingAt(event), { focus: true });
    else return;
    event.preventDefault();
  });

  return { draw, light, reveal, zoom, fit, has: (thing) => elements.has(thing), focus: (thing) => elements.get(thing)?.focus() };
})();
