// What the graph can show. A large platform is grouped or focused before it is laid out.

const MAX_DRAWN = 1500;
const MAX_DRAWN_EDGES = 6000;
const READABLE = 60;
const QUIET = ["unchanged", "plain", "succeeded", "skipped"];
const urgency = (node) => Object.keys(STATES).indexOf(node.state);
const isQuiet = (node) => QUIET.includes(node.state) && !node.alert;
const neighbours = (node) => [...node.ins.map((edge) => edge.source), ...node.outs.map((edge) => edge.target)];

// The first `most` of the wanted nodes, with the edges between them.
function sceneOf(wanted, most, caption, rest = {}) {
  const all = [...new Set(wanted)];
  const kept = new Set(all.slice(0, most));
  const between = [...kept].flatMap((node) => node.ins.filter((edge) => kept.has(edge.source)));
  const weight = (edge) => (edge.state !== "plain") * 2 + Boolean(edge.carries);
  const drawn = between.sort((a, b) => weight(b) - weight(a)).slice(0, MAX_DRAWN_EDGES).reverse();
  if (kept.size < all.length) caption += ` The nearest ${kept.size} of ${all.length.toLocaleString("en")} are drawn; search finds the rest.`;
  if (drawn.length < between.length) caption += ` ${counted(between.length - drawn.length, "edge")} left out.`;
  return { nodes: [...kept], edges: drawn, caption, ...rest };
}

const ARROWS = "Arrows run from a prerequisite to what needs it.";
const everything = () => sceneOf(stages, MAX_DRAWN, `${counted(stages.length, "stage")}. ${ARROWS} Click a box or an arrow.`);

const ends = (links) => links.flatMap((edge) => [edge.source, edge.target]);
const cyclic = edges.filter((edge) => edge.state === "cycle");

function notable() {
  const loud = stages.filter((stage) => !isQuiet(stage) && stage.state !== "downstream");
  const odd = edges.filter((edge) => edge.added || edge.state === "removed");
  return [...new Set([...loud.sort((a, b) => urgency(a) - urgency(b)), ...ends(odd)])];
}

function theChange() {
  const core = notable();
  const edited = core.filter((stage) => stage.state !== "affected");
  const beside = [...core.flatMap((stage) => stage.outs.map((edge) => edge.target)), ...edited.flatMap(neighbours)];
  if (!isRun && new Set([...core, ...beside]).size > 24 && edited.length < core.length) return changeTree(core, edited);
  const caption = `${isRun ? "What did not succeed" : "The change and its neighbours"}. ${ARROWS}`;
  return sceneOf([...core, ...beside], 150, caption, { start: core[0] });
}

// A wide reach as a tree: one edge into each stage, with the far branches and the leaves folded into groups.
function changeTree(core, edited) {
  const roots = new Set(edited.slice(0, 150));
  const children = Map.groupBy(core.filter((stage) => !roots.has(stage)), (stage) => stages[stage.via]);
  const withBelow = (first) => {
    const found = new Set(first);
    for (const stage of found) for (const child of children.get(stage) ?? []) found.add(child);
    return [...found];
  };
  const links = [...roots].flatMap((stage) => stage.ins.filter((edge) => roots.has(edge.source)));
  const nodes = [...roots];
  const weight = (stage) => children.get(stage)?.length ?? 0;
  let room = 9;
  for (const parent of nodes) {
    const below = (children.get(parent) ?? []).toSorted((a, b) => weight(b) - weight(a));
    let count = Math.min(below.length <= 3 ? 3 : Math.min(below.filter(weight).length, 5), below.length, Math.max(room, 0));
    if (count === below.length - 1 && !weight(below[count])) count++;
    room -= count;
    for (const stage of below.slice(0, count)) {
      nodes.push(stage);
      links.push(...stage.ins.filter((edge) => edge.source === parent));
    }
    const members = withBelow(below.slice(count));
    if (!members.length) continue;
    const name = counted(members.length, count ? "more stage" : "stage");
    const group = { type: "group", id: `${name} reached through ${parent.id}`, name, sub: "affected · double-click to open", state: "affected", members, parent, ins: [], outs: [] };
    const entering = below.slice(count).flatMap((stage) => stage.ins.filter((edge) => edge.source === parent));
    group.ins.push({ source: parent, target: group, state: "plain", carries: true, members: entering });
    nodes.push(group);
    links.push(group.ins[0]);
  }
  const drawn = new Set(nodes);
  const isNews = (edge) => (edge.added || edge.state === "removed") && drawn.has(edge.source);
  const all = new Set([...links, ...nodes.flatMap((node) => node.ins.filter(isNews))]);
  const left = edited.length > roots.size ? ` The first ${roots.size} of ${edited.length} edited stages are drawn.` : "";
  return { nodes, edges: [...all], start: nodes[0], caption: `Where the change travels, with one path to each stage.${left}` };
}

function theCycles() {
  const scene = sceneOf(ends(cyclic), MAX_DRAWN, `Stages that wait for each other. ${ARROWS}`);
  return { ...scene, edges: scene.edges.filter((edge) => edge.state === "cycle") };
}

function around(stage) {
  const [above, below] = [[...beyond(stage, "ins")], [...beyond(stage, "outs")]];
  const nearest = [stage, ...neighbours(stage)];
  for (let place = 0; place < Math.max(above.length, below.length); place++) nearest.push(above[place], below[place]);
  const most = clamp(neighbours(stage).length + 1, READABLE, MAX_DRAWN);
  return sceneOf(nearest.filter(Boolean), most, `Above and below ${stage.id}.`, { start: stage, isInner: true });
}

// By folder, at the depth that tells most. Where folders tell nothing, by step of the run.
function grouping() {
  const folderOf = (depth) => (stage) =>
    stage.kind === "stack" ? (stage.path ?? stage.name).split("/").slice(0, depth).join("/") : `${stage.kind}s`;
  const count = (nameOf) => new Set(stages.filter((stage) => stage.kind === "stack").map(nameOf)).size;
  const byFolder = [1, 2, 3].map(folderOf).find((nameOf) => count(nameOf) > 3 && count(nameOf) <= 40);
  if (byFolder) return ["folder", byFolder];
  const steps = new Map();
  const cells = new Map(stages.map((stage) => [stage, { stage }]));
  for (const [stage, cell] of cells) cell.before = stage.ins.map((edge) => cells.get(edge.source));
  let last = 0;
  for (const { stage } of sortedCells([...cells.values()])) {
    steps.set(stage, stage.ins.reduce((most, edge) => Math.max(most, steps.get(edge.source) ?? 0), 0) + 1);
    last = Math.max(last, steps.get(stage));
  }
  const span = Math.ceil(last / 25);
  const first = (stage) => Math.floor((steps.get(stage) - 1) / span) * span + 1;
  return ["step", (stage) => (span > 1 ? `steps ${first(stage)}–${Math.min(first(stage) + span - 1, last)}` : `step ${first(stage)}`)];
}

function groups() {
  const [unit, nameOf] = grouping();
  const nodes = [...Map.groupBy(stages, nameOf)].map(([name, members]) => {
    const loud = members.filter((stage) => !isQuiet(stage)).sort((a, b) => urgency(a) - urgency(b));
    const state = loud[0]?.state ?? "plain";
    const worst = loud.filter((stage) => stage.state === state).length;
    const sub = counted(members.length, "stage") + (worst ? ` · ${worst} ${STATES[state][1]}` : "");
    return { type: "group", id: name, name, members, state, sub };
  });
  const byName = new Map(nodes.map((node) => [node.id, node]));
  const crossing = edges.filter((edge) => nameOf(edge.source) !== nameOf(edge.target));
  const links = [...Map.groupBy(crossing, (edge) => `${nameOf(edge.source)}\n${nameOf(edge.target)}`).values()].map((members) => ({
    source: byName.get(nameOf(members[0].source)),
    target: byName.get(nameOf(members[0].target)),
    state: "plain",
    carries: members.some((edge) => edge.carries),
    members,
  }));
  wire(nodes, links);
  return sceneOf(nodes, MAX_DRAWN, `${counted(stages.length, "stage")}, by ${unit}. Double-click a group to open it.`);
}

function insideGroup(group) {
  const start = group.members.find((stage) => !isQuiet(stage)) ?? group.members[0];
  const members = group.parent ? [group.parent, ...group.members] : group.members;
  const scene = sceneOf(members, MAX_DRAWN, `${group.id}. ${ARROWS}`, { start: group.parent ?? start, isInner: true });
  if (group.parent) scene.edges = scene.edges.filter((edge) => stages[edge.target.via] === edge.source);
  return scene;
}

// A read is reached one output at a time, and drawn once.
const blockOf = (item) => (item.kind === "read" ? item.id.slice(0, item.id.lastIndexOf(".outputs.")) : item.id);

function resourcesOf(stage) {
  if (stage.resources) return stage.resources;
  const reached = new Map(stage.reach.map((item) => [blockOf(item), item]).reverse());
  const graph = data.graphs?.[stage.graph] ?? [];
  const resource = (id, kind, place) => {
    const item = reached.get(id);
    const edited = { "is new": "added", "the stage is new": "added", "was removed": "removed" }[item?.edit] ?? "changed";
    const state = !item ? "plain" : item.edit ? edited : "affected";
    reached.delete(id);
    // Its own name says most, and its module and type go beneath.
    const cut = kind === "resource" || kind === "data" ? id.lastIndexOf(".") : -1;
    const label = cut > 0 && id.length > 24 ? { title: id.slice(cut + 1), sub: clipped(id.slice(0, cut), 34) } : {};
    return { type: "resource", id, name: id, ...label, kind, place, state, stage, item };
  };
  const nodes = graph.map(([id, kind, place]) => resource(id, kind, place));
  const links = graph.flatMap(([, , , needs], to) => needs.map((from) => ({ source: nodes[from], target: nodes[to], state: "plain" })));
  // Variables, locals and removed blocks are drawn only where the change passes through them.
  const others = [...reached.values()].filter((item) => item.id).map((item) => resource(blockOf(item), item.kind));
  const byId = new Map([...nodes, ...others].map((node) => [node.id, node]));
  const extra = new Set(others);
  for (const node of byId.values()) {
    const before = reach[node.item?.via];
    const source = before?.stage === stage && byId.get(blockOf(before));
    if (source && (extra.has(source) || extra.has(node))) links.push({ source, target: node, state: "plain" });
  }
  for (const link of links) link.carries = Boolean(link.source.item && link.target.item);
  wire([...byId.values()], links);
  return (stage.resources = [...byId.values()]);
}

function insideStack(stage, first) {
  const nodes = resourcesOf(stage).toSorted((a, b) => urgency(a) - urgency(b));
  const caption = nodes.length ? `The resources of ${stage.id}. ${ARROWS}` : `${stage.id} declares no resources.`;
  return sceneOf(first ? [first, ...neighbours(first), ...nodes] : nodes, MAX_DRAWN, caption, { start: nodes[0], isInner: true });
}
