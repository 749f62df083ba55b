// The second half of the layout: coordinates and curves. `u` runs along the layers, and `v` across them.

const BOX_HEIGHT = 46;
const BOX_GAP = 20;

// Edges meet a box side by side, in the order in which they arrive, so that each arrowhead is its own.
function spreadPorts(links) {
  const ports = links.flatMap((link) => {
    const { route, way } = link;
    link.ports = [
      { cell: route[0], toward: route[1], side: "down", way },
      { cell: route.at(-1), toward: route.at(-2), side: "up", way },
    ];
    return link.ports;
  });
  for (const [cell, ofCell] of Map.groupBy(ports, (port) => port.cell)) {
    for (const ofSide of Map.groupBy(ofCell, (port) => port.side).values()) {
      ofSide.sort((a, b) => a.toward.v - b.toward.v || a.way.localeCompare(b.way));
      const lanes = [
        ...Map.groupBy(ofSide, (port) => `${port.toward.rank} ${port.toward.v} ${port.way}`).values(),
      ];
      const step = Math.min((cell.across - 18) / lanes.length, 14);
      for (const [place, lane] of lanes.entries()) {
        for (const port of lane) port.v = cell.v + (place - (lanes.length - 1) / 2) * step;
      }
    }
  }
}

function loop(cell, point) {
  const [side, out] = [cell.u + cell.along / 2, cell.u + cell.along / 2 + 44];
  const bends = `${point(out, cell.v - 20)} ${point(out, cell.v + 20)} ${point(side, cell.v + 10)}`;
  return { path: `M${point(side, cell.v - 10)}C${bends}`, middle: point(out, cell.v) };
}

// The path runs from the link's source to its target, straight through each layer and curved between them.
function curve({ from, to, route, ports }, point) {
  if (from === to) return loop(from, point);
  const stops = route.map((cell) => ({ ...cell }));
  [stops[0].v, stops.at(-1).v] = ports.map((port) => port.v);
  const sign = to.rank < from.rank ? -1 : 1;
  const [first, ...rest] = sign < 0 ? stops.reverse() : stops;
  const reachOf = (stop) => stop.depth / 2 + (stop.node ? 8 : 0);
  let [u, v] = [first.u + sign * reachOf(first), first.v];
  let path = `M${point(first.u + (sign * first.along) / 2, v)}L${point(u, v)}`;
  let middle;
  for (const stop of rest) {
    const entry = stop.u - sign * reachOf(stop);
    const half = (u + entry) / 2;
    middle = point(half, (v + stop.v) / 2);
    path += `C${point(half, v)} ${point(half, stop.v)} ${point(entry, stop.v)}`;
    [u, v] = [stop.u + (sign * (stop.node ? -stop.along : stop.depth)) / 2, stop.v];
    path += `L${point(u, v)}`;
  }
  return { path, middle };
}

// Gives each cell its `u`, and moves `v` to start at 0. The result is the extent along and across.
function spaceLayers(layers, leastSpace) {
  const cells = layers.flat();
  const least = cells.reduce((found, cell) => Math.min(found, cell.v - cell.across / 2), Infinity);
  const breadth = cells.reduce((found, cell) => Math.max(found, cell.v + cell.across / 2 - least), 0);
  const space = clamp(breadth / 14, leastSpace, 400);
  let length = 0;
  for (const layer of layers) {
    const depth = layer.reduce((most, cell) => Math.max(most, cell.along), 0);
    for (const cell of layer) Object.assign(cell, { u: length + depth / 2, v: cell.v - least, depth });
    length += depth + space;
  }
  return [Math.max(length - space, 0), breadth];
}

// Boxes with no edge stand in rows underneath the others.
function addLoners(placed, widths, aspect) {
  const alone = [...widths].filter(([node]) => !placed.centres.has(node));
  const area = alone.reduce((sum, [, width]) => sum + (width + BOX_GAP) * (BOX_HEIGHT + BOX_GAP), 0);
  const room = Math.max(placed.width, Math.sqrt(area * aspect) * 1.2);
  let [x, y] = [0, placed.height && placed.height + 44];
  for (const [node, width] of alone) {
    if (x && x + width > room) [x, y] = [0, y + BOX_HEIGHT + BOX_GAP];
    placed.centres.set(node, [x + width / 2, y + BOX_HEIGHT / 2]);
    placed.width = Math.max(placed.width, x + width);
    placed.height = y + BOX_HEIGHT;
    x += width + BOX_GAP;
  }
  return placed;
}

// `widths` maps each node to the width of its box. The result holds centres, a curve for each edge, and the
// size.
function layOut(widths, drawnEdges, downwards, aspect) {
  const cells = new Map();
  for (const [node, width] of widths) {
    const [along, across] = downwards ? [BOX_HEIGHT, width] : [width, BOX_HEIGHT];
    cells.set(node, { node, along, across, before: [], after: [], up: [], down: [], trunks: {} });
  }
  const links = drawnEdges.map(({ source, target, mutual }) => ({
    from: cells.get(source),
    to: cells.get(target),
    mutual,
  }));
  for (const { from, to, mutual } of links) {
    for (const [a, b] of mutual
      ? [
          [from, to],
          [to, from],
        ]
      : [[from, to]]) {
      a.after.push(b);
      b.before.push(a);
    }
  }
  const joined = [...cells.values()].filter((cell) => cell.before.length || cell.after.length);
  rankCells(joined, Math.max(downwards ? 4 : 9, Math.sqrt(joined.length * (downwards ? 0.5 : 4))));
  const ranks = [];
  for (const [rank, layer] of Map.groupBy(joined, (cell) => cell.rank)) ranks[rank] = layer;
  routeLinks(links, ranks);
  const layers = ranks.filter(Boolean);
  arrange(layers, BOX_GAP);

  const point = (u, v) => (downwards ? [v, u] : [u, v]).map(Math.round);
  const [width, height] = point(...spaceLayers(layers, downwards ? 48 : 64));
  spreadPorts(links);
  const centres = new Map(joined.map((cell) => [cell.node, point(cell.u, cell.v)]));
  return addLoners(
    { centres, curves: links.map((link) => curve(link, point)), width, height },
    widths,
    aspect,
  );
}
