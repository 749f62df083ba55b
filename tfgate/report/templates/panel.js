// The side panel for whatever is selected, and a run's timeline.

const MAX_LISTED = 200;

function listing(title, items, row, attributes = {}) {
  if (!items?.length) return [];
  const more = items.length > MAX_LISTED && html("li", { class: "note" }, `and ${items.length - MAX_LISTED} more`);
  return [html("h3", {}, title), html("ul", attributes, items.slice(0, MAX_LISTED).map(row), more)];
}

const go = (thing) => () => page.select(thing, { show: true, focus: true });
const linkTo = (node) => html("button", { click: go(node) }, code(node.id));
const nodeRow = (node, ...rest) => html("li", { class: "row" }, mark(node.state), linkTo(node), rest);
const action = (text, click) => html("button", { class: "action", click }, text);
const textRow = (text) => html("li", {}, text);

function neighbourLists(node) {
  const why = (edge) => {
    const word = edge.undeclared ? "not declared" : edge.state === "plain" ? "why" : edge.state;
    return html("button", { class: "why", click: go(edge) }, word);
  };
  const heading = (title, direction) => `${title} (${beyond(node, direction).size.toLocaleString("en")} in all)`;
  return [
    ...listing(heading("Above it", "ins"), node.ins, (edge) => nodeRow(edge.source, why(edge))),
    ...listing(heading("Below it", "outs"), node.outs, (edge) => nodeRow(edge.target, why(edge))),
  ];
}

function trail(item) {
  const steps = [];
  for (let step = item; step; step = reach[step.via]) steps.push(step);
  const row = (step) => html("li", {}, code(step.id || step.stage.id), html("small", {}, [step.id ? step.stage.id : step.kind, step.edit].filter(Boolean).join(" · ")));
  return steps.length > 1 || item?.edit ? listing("How the change gets here", steps.reverse(), row, { class: "trail" }) : [];
}

function stagePanel(stage) {
  const inside = stage.reach.some((item) => item.id) ? resourcesOf(stage).filter((node) => node.item) : [];
  const arrives = stage.reach.filter((item) => item.via !== null && reach[item.via].stage !== stage && !stage.reach[0].edit);
  const landing = stage.state === "affected" && stage.reach.find((item) => ["resource", "remote module"].includes(item.kind));
  const route = [];
  for (let step = stage; stage.state === "downstream" && step; step = stages[step.via]) route.push(step);
  return [
    "graph" in stage && action("Open its resources", () => page.open(stage)),
    stages.length > READABLE / 2 && action("Only its neighbourhood", () => page.enter(around(stage), stage)),
    stage.kind === "stack" && !isRun && !("graph" in stage) && stage.state !== "removed" &&
      html("p", { class: "note" }, "Its resources did not fit this page. tfgate graph --stack shows them."),
    ...Object.entries(stage.notes ?? {}).flatMap(([title, lines]) => listing(title, lines, textRow)),
    ...listing("Root causes", stage.causes, (number) => nodeRow(stages[number])),
    ...trail(landing || arrives[0]),
    ...listing("It waits for the change through", route.slice(1).reverse(), (step) => nodeRow(step)),
    ...listing("Reached inside it", inside, (node) => nodeRow(node)),
    ...neighbourLists(stage),
  ];
}

function edgePanel(edge) {
  const words = [edge.state !== "plain" && edge.state, edge.undeclared && "a read that no edge declares", edge.carries && "carries the change"];
  const member = (inner) => html("li", {}, html("button", { click: go(inner) }, code(`${inner.source.id} → ${inner.target.id}`)));
  const inferred = edge.source.type === "resource" && [`${edge.target.id} refers to it${edge.target.place ? `, in the block at ${edge.target.place}` : ""}`];
  return [
    html("h2", {}, `${edge.source.id} → ${edge.target.id}`),
    html("p", { class: "note" }, ["edge", ...words].filter(Boolean).join(" · ")),
    ...listing("Evidence", edge.why ?? inferred, textRow),
    ...listing("Edges", edge.members, member),
    ...listing("Prerequisite", [edge.source], (node) => nodeRow(node)),
    ...listing("Needed by", [edge.target], (node) => nodeRow(node)),
  ];
}

function nodePanel(node) {
  const facts = [node.kind, STATES[node.state][1], node.path ?? node.place, node.seconds !== undefined && took(node.seconds)];
  const bodies = {
    stage: () => stagePanel(node),
    group: () => [action("Open this group", () => page.open(node)), ...listing("Stages", node.members, (stage) => nodeRow(stage))],
    resource: () => [...trail(node.item), ...listing("In the stack", [node.stage], (stage) => nodeRow(stage)), ...neighbourLists(node)],
  };
  return [html("h2", {}, node.id), html("p", { class: "note" }, mark(node.state), facts.filter(Boolean).join(" · ")), ...bodies[node.type]()];
}

function showPanel(thing) {
  $("summary").hidden = Boolean(thing);
  $("details").hidden = !thing;
  if (!thing) return;
  const back = html("button", { class: "back", click: () => page.clear() }, "← Summary");
  $("details").replaceChildren(back, ...(thing.source ? edgePanel(thing) : nodePanel(thing)).filter(Boolean));
  $("details").parentNode.scrollTop = 0;
}

function drawTimeline() {
  const total = stages.reduce((end, stage) => Math.max(end, (stage.start ?? 0) + (stage.seconds ?? 0)), data.seconds) || 1;
  const ticks = [0, 1, 2, 3, 4].map((part) => html("span", {}, took((total * part) / 4)));
  const row = (stage) => {
    const bar = "start" in stage && html("span", { class: `bar ${stage.critical ? "critical" : ""}` });
    if (bar) Object.assign(bar.style, { marginLeft: `${(stage.start / total) * 100}%`, width: `${(stage.seconds / total) * 100}%` });
    return html(
      "button",
      { class: stage.state, click: () => page.select(stage) },
      html("span", {}, mark(stage.state), code(stage.id)),
      html("span", {}, bar),
      html("span", { class: "note" }, [STATES[stage.state][1], bar && took(stage.seconds)].filter(Boolean).join(" · ")),
    );
  };
  const ordered = stages.toSorted((a, b) => (a.start ?? total + 1) - (b.start ?? total + 1));
  const axis = html("div", {}, html("span"), html("span", { class: "axis" }, ticks));
  filled($("timeline"), {}, [axis, ordered.map(row)]);
}
