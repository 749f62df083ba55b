// The first half of a layered layout: which layer each box is in, and the order within each layer.
// A "cell" is a box, or a bend where a long edge passes a layer.

// Past this many bends, long edges are drawn as one curve, and the work stays linear.
const MAX_BENDS = 6000;
// Past this many cells, neighbours are not swapped to save crossings.
const MAX_SWAPPED = 1200;

// Each cell after all that a depth-first walk reaches from it, and none that is in `seen`.
function finishOrder(root, side, seen) {
  if (seen.has(root)) return [];
  seen.add(root);
  const done = [];
  const walk = [{ cell: root, place: 0 }];
  while (walk.length) {
    const top = walk.at(-1);
    const next = top.cell[side][top.place++];
    if (!next) done.push(walk.pop().cell);
    else if (!seen.has(next)) {
      seen.add(next);
      walk.push({ cell: next, place: 0 });
    }
  }
  return done;
}

// The sets of cells that all reach each other, prerequisites first. This is Kosaraju's algorithm.
function components(cells) {
  const [seen, taken] = [new Set(), new Set()];
  const finished = cells.toReversed().flatMap((cell) => finishOrder(cell, "after", seen));
  return finished
    .reverse()
    .map((cell) => finishOrder(cell, "before", taken))
    .filter((found) => found.length);
}

// An order of a tangle in which few edges point backwards: next comes the cell that most others wait for.
function untangled(component) {
  const surplus = new Map(component.map((cell) => [cell, 0]));
  const shift = (cells, by) => {
    for (const cell of cells) if (surplus.has(cell)) surplus.set(cell, surplus.get(cell) + by);
  };
  for (const cell of component) {
    shift(cell.before, 1);
    shift(cell.after, -1);
  }
  return component.map(() => {
    const [first] = [...surplus].reduce((best, entry) => (entry[1] > best[1] ? entry : best));
    surplus.delete(first);
    shift(first.before, -1);
    shift(first.after, 1);
    return first;
  });
}

// Gives each cell its `rank`. An edge that points backwards counts as if it were turned round.
function rankCells(cells, crowd) {
  const ordered = components(cells).flatMap(untangled);
  const places = new Map(ordered.map((cell, place) => [cell, place]));
  for (const cell of ordered) {
    const near = [...cell.before, ...cell.after];
    cell.earlier = near.filter((other) => places.get(other) < places.get(cell));
    cell.later = near.filter((other) => places.get(other) > places.get(cell));
    cell.rank = cell.earlier.reduce((most, other) => Math.max(most, other.rank + 1), 0);
  }
  for (const cell of ordered.toReversed()) {
    if (cell.later.length <= cell.earlier.length) continue;
    cell.rank = cell.later.reduce((least, other) => Math.min(least, other.rank), Infinity) - 1;
  }
  // A stack with sixty readers would be one endless row, so those with nothing below them wrap.
  const sizes = [];
  for (const cell of ordered.toSorted((a, b) => !a.later.length - !b.later.length)) {
    while (!cell.later.length && sizes[cell.rank] >= crowd) cell.rank++;
    sizes[cell.rank] = (sizes[cell.rank] ?? 0) + 1;
  }
}

function joinCells(upper, lower) {
  if (upper.down.includes(lower)) return;
  upper.down.push(lower);
  lower.up.push(upper);
}

function addBend(previous, way, layers) {
  const bend = { rank: previous.rank + 1, along: 0, across: 0, up: [], down: [], trunks: {} };
  previous.trunks[way] = bend;
  joinCells(previous, bend);
  layers[bend.rank] ??= [];
  layers[bend.rank].push(bend);
  return bend;
}

function wayOf({ from, to, mutual }) {
  if (mutual) return "both";
  return to.rank < from.rank ? "backwards" : "forwards";
}

// Gives each link its `route` of cells. Long edges that leave one box the same way share one trunk of bends.
function routeLinks(links, layers) {
  const span = links.reduce((sum, { from, to }) => sum + Math.abs(to.rank - from.rank), 0);
  let spare = span < MAX_BENDS * 4 ? MAX_BENDS : 0;
  for (const link of links) {
    const [first, last] = [link.from, link.to].sort((a, b) => a.rank - b.rank);
    link.way = wayOf(link);
    link.route = [first];
    for (let rank = first.rank + 1; rank < last.rank && spare > 0; rank++) {
      const previous = link.route.at(-1);
      if (!previous.trunks[link.way]) spare--;
      link.route.push(previous.trunks[link.way] ?? addBend(previous, link.way, layers));
    }
    if (first !== last) joinCells(link.route.at(-1), last);
    link.route.push(last);
  }
}

const middleOf = (cells, otherwise) =>
  cells.length ? cells.reduce((sum, cell) => sum + cell.v, 0) / cells.length : otherwise;

// Gives each cell its `v`, as near to `wanted` as the order and the gaps allow. Neighbours that collide move
// as one.
function settle(layer, gap) {
  const runs = [];
  const mean = (run) => run.sum / run.size;
  let offset = 0;
  for (const [place, cell] of layer.entries()) {
    const last = layer[place - 1];
    if (last) offset += (last.across + cell.across) / 2 + (last.node && cell.node ? gap : gap * 0.7);
    cell.offset = offset;
    runs.push({ sum: cell.wanted - offset, size: 1 });
    while (runs.length > 1 && mean(runs.at(-2)) > mean(runs.at(-1))) {
      const { sum, size } = runs.pop();
      runs.at(-1).sum += sum;
      runs.at(-1).size += size;
    }
  }
  let start = 0;
  for (const run of runs) {
    for (const cell of layer.slice(start, start + run.size)) cell.v = mean(run) + cell.offset;
    start += run.size;
  }
}

// How many fewer edges would cross if two neighbours changed places.
function swapGain(left, right) {
  let gain = 0;
  for (const side of ["up", "down"]) {
    for (const a of left[side]) for (const b of right[side]) gain += Math.sign(a.v - b.v);
  }
  return gain;
}

function swapNeighbours(layer) {
  for (let start = 1; start < layer.length; start++) {
    for (let place = start; place > 0 && swapGain(layer[place - 1], layer[place]) > 0; place--) {
      layer.splice(place - 1, 2, layer[place], layer[place - 1]);
    }
  }
}

// Moves each cell towards the middle of its neighbours on `sides`, layer by layer, after `reorder`.
function sweep(layers, sides, gap, reorder) {
  for (const layer of layers) {
    for (const cell of layer) {
      const near = sides.flatMap((side) => cell[side]);
      cell.wanted = middleOf(near, cell.v ?? 0);
    }
    reorder(layer);
    settle(layer, gap);
  }
}

// Sorting finds a rough order, swapping saves further crossings, and the last sweeps only straighten edges.
function arrange(layers, gap) {
  const keep = () => {};
  const swap = layers.flat().length <= MAX_SWAPPED ? swapNeighbours : keep;
  const sort = (layer) => layer.sort((a, b) => a.wanted - b.wanted);
  const sortAndSwap = (layer) => swap(sort(layer));
  sweep(layers, ["up"], gap, sort);
  for (const reorder of [sort, sort, sortAndSwap, sortAndSwap]) {
    sweep(layers.toReversed(), ["down"], gap, reorder);
    sweep(layers, ["up"], gap, reorder);
  }
  for (const reorder of [swap, swap, swap, keep, keep]) {
    sweep(layers.toReversed(), ["up", "down"], gap, reorder);
    sweep(layers, ["up", "down"], gap, reorder);
  }
}
