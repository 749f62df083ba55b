// A layered layout: ranks by longest path, order by barycentre, then positions that keep that order.

const BOX_HEIGHT = 46;
// Past this many bends, long edges are drawn as one curve, and the work stays linear.
const MAX_BENDS = 6000;

// Prerequisites first. An edge that closes a cycle is the only kind that points backwards.
function sortedCells(cells) {
  const done = [];
  for (const root of cells) {
    const walk = root.seen ? [] : [[root, 0]];
    root.seen = true;
    while (walk.length) {
      const top = walk.at(-1);
      const next = top[0].before[top[1]++];
      if (!next) done.push(walk.pop()[0]);
      else if (!next.seen) {
        next.seen = true;
        walk.push([next, 0]);
      }
    }
  }
  return done;
}

function rank(cells, crowd) {
  for (const cell of cells) {
    cell.rank = cell.before.reduce((most, other) => Math.max(most, (other.rank ?? -1) + 1), 0);
  }
  for (const cell of cells.filter((cell) => !cell.before.length)) {
    cell.rank = cell.after.reduce((least, other) => Math.min(least, other.rank), Infinity) - 1;
  }
  // A stack with sixty readers would be one endless row, so those with nothing below them wrap.
  const sizes = [];
  for (const cell of cells.toSorted((a, b) => !a.after.length - !b.after.length)) {
    while (!cell.after.length && sizes[cell.rank] >= crowd) cell.rank++;
    sizes[cell.rank] = (sizes[cell.rank] ?? 0) + 1;
  }
}

// The long edges of one source share their bends, and so run as one trunk. An edge that points backwards
// is routed as if it did not, on a trunk of its own.
function routes(links, layers) {
  const bendsAllowed = links.reduce((sum, [a, b]) => sum + Math.abs(b.rank - a.rank), 0) < MAX_BENDS * 4;
  let bends = 0;
  return links.map(([source, target]) => {
    if (source.rank === target.rank) return { route: [source, target] };
    const backwards = target.rank < source.rank;
    const [from, to, trunk] = backwards ? [target, source, "returning"] : [source, target, "trunk"];
    const route = [from];
    for (let rank = from.rank + 1; rank < to.rank && bendsAllowed && bends < MAX_BENDS; rank++) {
      const last = route.at(-1);
      if (!last[trunk]) {
        last[trunk] = { rank, along: 0, across: 0, up: [last], down: [] };
        last.down.push(last[trunk]);
        (layers[rank] ??= []).push(last[trunk]);
        bends++;
      }
      route.push(last[trunk]);
    }
    route.at(-1).down.push(to);
    to.up.push(route.at(-1));
    return { route: [...route, to], backwards };
  });
}

const centre = (cells, otherwise) => (cells.length ? cells.reduce((sum, cell) => sum + cell.v, 0) / cells.length : otherwise);

// As near to the wanted positions as the order and the gaps allow: neighbours that collide move as one.
function settle(layer, gap) {
  const runs = [];
  let offset = 0;
  layer.forEach((cell, place) => {
    const last = layer[place - 1];
    if (last) offset += (last.across + cell.across) / 2 + (last.node && cell.node ? gap : gap * 0.8);
    cell.offset = offset;
    runs.push({ sum: cell.wanted - offset, size: 1 });
    while (runs.length > 1 && runs.at(-2).sum / runs.at(-2).size > runs.at(-1).sum / runs.at(-1).size) {
      const { sum, size } = runs.pop();
      runs.at(-1).sum += sum;
      runs.at(-1).size += size;
    }
  });
  let place = 0;
  for (const { sum, size } of runs) {
    for (const cell of layer.slice(place, (place += size))) cell.v = sum / size + cell.offset;
  }
}

function arrange(layers, gap) {
  for (let sweep = 0; sweep < 13; sweep++) {
    for (const layer of sweep % 2 ? layers.toReversed() : layers) {
      for (const cell of layer) {
        const near = sweep > 8 ? [...cell.up, ...cell.down] : sweep % 2 ? cell.down : cell.up;
        cell.wanted = sweep ? centre(near, cell.v) : centre(cell.up, 0);
      }
      if (sweep <= 8) layer.sort((a, b) => a.wanted - b.wanted);
      settle(layer, gap);
    }
  }
}

function curve({ route, backwards }, point) {
  const [first, last] = [route[0], route.at(-1)];
  if (first.rank === last.rank) {
    const [a, b] = [first.u + first.along / 2, last.u + last.along / 2];
    const out = Math.max(a, b) + 44;
    const path = `M${point(a, first.v - 10)}C${point(out, first.v - 20)} ${point(out, last.v + 20)} ${point(b, last.v + 10)}`;
    return { path, middle: point(out, (first.v + last.v) / 2) };
  }
  const sign = backwards ? -1 : 1;
  const [from, ...rest] = backwards ? route.toReversed() : route;
  // It meets a box beside the edges that go forwards.
  const side = (cell) => cell.v + (backwards && cell.node ? 13 : 0);
  let [u, v] = [from.u + (sign * from.depth) / 2, side(from)];
  let path = `M${point(from.u + (sign * from.along) / 2, v)}L${point(u, v)}`;
  let middle;
  for (const cell of rest) {
    const enter = cell.u - sign * (cell.depth / 2 + (cell.node ? 6 : 0));
    const half = (u + enter) / 2;
    middle = point(half, (v + side(cell)) / 2);
    path += `C${point(half, v)} ${point(half, side(cell))} ${point(enter, side(cell))}`;
    [u, v] = [cell.u + (sign * (cell.node ? -cell.along : cell.depth)) / 2, side(cell)];
    path += `L${point(u, v)}`;
  }
  return { path, middle };
}

// `widths` maps each node to the width of its box. The result holds centres, curves and the size.
function layOut(widths, links, downwards, aspect) {
  const cells = new Map();
  for (const [node, width] of widths) {
    const [along, across] = downwards ? [BOX_HEIGHT, width] : [width, BOX_HEIGHT];
    cells.set(node, { node, along, across, before: [], after: [], up: [], down: [] });
  }
  const pairs = links.map((link) => [cells.get(link.source), cells.get(link.target)]);
  for (const [from, to] of pairs) {
    from.after.push(to);
    to.before.push(from);
  }
  const joined = sortedCells([...cells.values()].filter((cell) => cell.before.length || cell.after.length));
  rank(joined, Math.max(downwards ? 4 : 9, Math.sqrt(joined.length * (downwards ? 0.5 : 4))));
  let layers = [];
  for (const cell of joined) (layers[(cell.rank = Math.max(cell.rank, 0))] ??= []).push(cell);
  const routed = routes(pairs, layers);
  layers = layers.filter(Boolean);
  arrange(layers, downwards ? 24 : 16);

  const all = layers.flat();
  const least = all.reduce((found, cell) => Math.min(found, cell.v - cell.across / 2), Infinity);
  const breadth = all.reduce((found, cell) => Math.max(found, cell.v + cell.across / 2 - least), 0);
  const space = clamp(breadth / 14, downwards ? 40 : 64, 400);
  let length = 0;
  for (const layer of layers) {
    const depth = layer.reduce((most, cell) => Math.max(most, cell.along), 0);
    for (const cell of layer) Object.assign(cell, { u: length + depth / 2, v: cell.v - least, depth });
    length += depth + space;
  }
  const point = (u, v) => (downwards ? [Math.round(v), Math.round(u)] : [Math.round(u), Math.round(v)]);
  let [width, height] = point(Math.max(length - space, 0), breadth);
  const centres = new Map(joined.map((cell) => [cell.node, point(cell.u, cell.v)]));

  // Those with no edge stand in rows underneath.
  const alone = [...widths].filter(([node]) => !centres.has(node));
  const area = alone.reduce((sum, [, wide]) => sum + (wide + 16) * (BOX_HEIGHT + 16), 0);
  const room = Math.max(width, Math.sqrt(area * aspect), 600);
  let [x, y] = [0, height ? height + 44 : 0];
  for (const [node, wide] of alone) {
    if (x && x + wide > room) [x, y] = [0, y + BOX_HEIGHT + 16];
    centres.set(node, [x + wide / 2, y + BOX_HEIGHT / 2]);
    [width, height] = [Math.max(width, x + wide), y + BOX_HEIGHT];
    x += wide + 16;
  }
  return { centres, curves: routed.map((route) => curve(route, point)), width, height };
}
