// The page's data, and the only ways in which elements are made. Text never passes through a parser.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const isRun = "seconds" in data;

// A sign and a word stand beside every colour.
const STATES = {
  removed: ["−", "removed", "no longer in the platform"],
  added: ["+", "added", "new in this change"],
  changed: ["Δ", "changed", "edited directly"],
  affected: ["→", "affected", "a changed value can reach it"],
  downstream: ["…", "only waits", "runs after the change"],
  failed: ["✕", "failed"],
  unknown: ["?", "unknown", "started, with no result"],
  held: ["!", "held", "waits for a person"],
  blocked: ["⊘", "blocked", "stopped by a stage above"],
  deferred: ["…", "deferred", "cannot be planned yet"],
  not_started: ["·", "not started"],
  skipped: ["−", "skipped"],
  succeeded: ["✓", "succeeded"],
  unchanged: ["", "unchanged"],
  plain: ["", ""],
};

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS($("graph").namespaceURI, tag), attributes, children);
const code = (text) => html("code", {}, text);
const mark = (state) =>
  state !== "plain" && html("span", { class: `mark ${state}`, title: STATES[state][1] }, STATES[state][0] || "·");
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const took = (s) => (s < 60 ? `${s.toFixed(1)}s` : `${Math.floor(s / 60)}m${String(Math.floor(s % 60)).padStart(2, 0)}s`);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const clipped = (text, most) =>
  text.length <= most ? text : `${text.slice(0, Math.floor(most * 0.4))}…${text.slice(-Math.ceil(most * 0.6) + 1)}`;

// Gives each node `ins` and `outs`, from edges that hold their `source` and `target`.
function wire(nodes, edges) {
  for (const node of nodes) Object.assign(node, { ins: [], outs: [] });
  for (const edge of edges) {
    edge.source.outs.push(edge);
    edge.target.ins.push(edge);
  }
}

// What lies above ("ins") or below ("outs") a node, nearest first. Removed edges lead nowhere.
function beyond(start, direction) {
  const found = new Set([start]);
  for (const node of found) {
    for (const edge of node[direction]) {
      if (edge.state !== "removed") found.add(direction === "ins" ? edge.source : edge.target);
    }
  }
  found.delete(start);
  return found;
}

const stages = data.stages;
const edges = data.edges.map((edge) => ({ ...edge, source: stages[edge.from], target: stages[edge.to] }));
const stageById = new Map(stages.map((stage) => [stage.id, stage]));
const reach = (data.reach ?? []).map(([stage, id, kind, edit, via]) => ({ stage: stages[stage], id, kind, edit, via }));
wire(stages, edges);
for (const stage of stages) {
  Object.assign(stage, { type: "stage", name: stage.id.slice(stage.id.indexOf(".") + 1), reach: [] });
}
// A long name that spells out its folder reads better as the folder's last part, with the rest beneath.
for (const [path, [stage, ...others]] of Map.groupBy(stages, (stage) => stage.kind === "stack" && stage.path)) {
  const cut = path ? path.lastIndexOf("/") : -1;
  if (cut > 0 && !others.length && stage.name.length > 20 && stage.name.startsWith(path.split("/")[0])) {
    Object.assign(stage, { title: path.slice(cut + 1), sub: clipped(path.slice(0, cut), 32) });
  }
}
for (const item of reach) item.stage.reach.push(item);
const carriers = new Set();
for (const item of reach) if (item.via !== null) carriers.add(`${reach[item.via].stage.id}\n${item.stage.id}`);
for (const edge of edges) edge.carries = carriers.has(`${edge.source.id}\n${edge.target.id}`);
