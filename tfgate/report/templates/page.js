// Holds what is shown and selected, and wires the controls.

const page = (() => {
  const CAPTIONS = {
    Matrix: "Each row needs the columns that are marked in it, both in run order. Click a mark for its evidence.",
    Timeline: "When each stage ran. Solid bars are the critical path.",
  };
  const core = notable();
  const scopes = new Map([
    ...(core.length && stages.length > 12 ? [[isRun ? "Problems" : "The change", theChange]] : []),
    ...(stages.length > READABLE ? [["Groups", groups]] : []),
    ...(stages.length <= MAX_DRAWN ? [["All stages", everything]] : []),
    ...(cyclic.length && stages.length > 12 ? [["Cycles", theCycles]] : []),
  ]);
  let scope = scopes.has("Cycles") && cyclic.some((edge) => edge.added) ? "Cycles" : [...scopes.keys()][0];
  let tab, scene, selected;

  function segments(id, names, current, choose) {
    const hadFocus = $(id).contains(document.activeElement);
    const button = (name) => html("button", { "aria-pressed": name === current, click: () => choose(name) }, name);
    $(id).replaceChildren(...(names.length > 1 ? names.map(button) : []));
    if (hadFocus) $(id).querySelector("[aria-pressed=true]")?.focus();
  }

  function showTab(name) {
    tab = name;
    $("graph").toggleAttribute("hidden", name !== "Graph");
    $("matrix").hidden = name !== "Matrix";
    $("zoom").hidden = name === "Timeline";
    $("timeline").hidden = name !== "Timeline";
    if (name === "Timeline" && !$("timeline").firstChild) drawTimeline();
    segments("tabs", ["Graph", ...(isRun ? ["Timeline"] : []), ...(edges.length ? ["Matrix"] : [])], tab, showTab);
    segments("scopes", name === "Graph" ? [...scopes.keys()] : [], scene.isInner ? null : scope, showScope);
    const back = name === "Graph" && scene.isInner && html("button", { click: () => showScope(scope) }, "← Back");
    $("caption").replaceChildren(back || "", CAPTIONS[name] ?? scene.caption);
    $("legend").replaceChildren(...legend(name === "Graph" ? scene : { nodes: stages, edges }));
    matrix.paint();
  }

  function legend(shown) {
    const present = new Set(shown.nodes.map((node) => node.state));
    const entries = Object.entries(STATES)
      .filter(([state, [sign]]) => sign && present.has(state))
      .map(([state, [, word, meaning]]) => html("span", {}, mark(state), html("b", {}, word), meaning && `: ${meaning}`));
    const strokes = [
      ["affected", "carries the change", (edge) => edge.carries],
      ["added", "edge added", (edge) => edge.state === "added"],
      ["removed", "edge removed", (edge) => edge.state === "removed"],
      ["undeclared", "a read with no edge", (edge) => edge.undeclared],
      ["cycle", "on a cycle", (edge) => edge.state === "cycle"],
    ].filter(([, , test]) => shown.edges.some(test));
    entries.push(...strokes.map(([look, text]) => html("span", {}, html("span", { class: `stroke ${look}` }), text)));
    return entries.length ? entries : [html("span", {}, "Drag to pan and scroll to zoom. Double-click a stack to see its resources.")];
  }

  function enter(next, thing) {
    scene = next;
    showTab("Graph");
    canvas.draw(scene);
    select(thing);
  }

  function showScope(name) {
    scope = name;
    enter(scopes.get(name)(), selected?.type === "stage" ? selected : selected?.stage);
  }

  function lit(thing) {
    if (thing.source) return new Set([thing, thing.source, thing.target]);
    const [above, below] = [beyond(thing, "ins").add(thing), beyond(thing, "outs").add(thing)];
    for (const node of scene.nodes) if (below.has(node.parent)) below.add(node);
    const onPath = scene.edges.filter((edge) => above.has(edge.target) || below.has(edge.source));
    return new Set([...above, ...below, ...onPath.filter((edge) => edge.state !== "removed")]);
  }

  // `show` brings it into view, even from another scene. `focus` moves the keyboard to its panel.
  function select(thing, { show = false, focus = false } = {}) {
    const node = thing?.target ?? thing;
    if (show && node.type === "resource" && (tab !== "Graph" || !canvas.has(thing))) enter(insideStack(node.stage, node));
    if (show && tab === "Graph" && node.type === "stage" && !canvas.has(thing)) {
      enter(stages.length <= READABLE ? scopes.get((scope = "All stages"))() : around(node));
    }
    if (show && tab !== "Timeline") (tab === "Graph" ? canvas : matrix).reveal(node);
    selected = thing;
    canvas.light(thing, thing && lit(thing));
    matrix.light(thing);
    showPanel(thing);
    if (focus && thing) $("details").focus({ preventScroll: true });
  }

  function open(node) {
    if (node?.type === "group") enter(insideGroup(node));
    else if (node?.type === "stage" && "graph" in node) enter(insideStack(node), node);
    else return;
    $("graph").focus();
  }

  function clear() {
    const was = selected;
    select();
    if (tab === "Graph" && canvas.has(was) && !was.source) canvas.focus(was);
    else $(tab.toLowerCase()).focus();
  }

  function* matches(words) {
    const fits = (text) => words.every((word) => text.toLowerCase().includes(word));
    const found = stages.filter((stage) => fits(`${stage.id} ${stage.path ?? ""}`));
    for (const stage of found.sort((a, b) => a.id.length - b.id.length)) {
      yield [stage.id, [stage.path, STATES[stage.state][1]].filter(Boolean).join(" · "), () => stage];
    }
    const named = new Set(found);
    for (const stage of stages) {
      for (const [id] of data.graphs?.[stage.graph] ?? []) {
        if (!fits(named.has(stage) ? id : `${id} ${stage.id}`)) continue;
        yield [id, `in ${stage.id}`, () => resourcesOf(stage).find((node) => node.id === id)];
      }
    }
  }

  function showResults(items) {
    $("results").replaceChildren(...items);
    $("results").hidden = !items.length;
    $("search").setAttribute("aria-expanded", items.length > 0);
    pointAt(0);
  }

  function pointAt(place) {
    const options = [...$("results").querySelectorAll("[role=option]")];
    const current = options[clamp(place, 0, options.length - 1)];
    for (const option of options) option.setAttribute("aria-selected", option === current);
    $("search").setAttribute("aria-activedescendant", current?.id ?? "");
    current?.scrollIntoView({ block: "nearest" });
  }

  $("search").addEventListener("input", () => {
    const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const items = [];
    for (const [name, where, find] of words.length ? matches(words) : []) {
      const click = () => select(find(), { show: true, focus: true });
      const attributes = { role: "option", id: `match-${items.length}`, click, mousedown: (event) => event.preventDefault() };
      if (items.push(html("li", attributes, code(name), html("small", {}, where))) === 50) break;
    }
    showResults(items.length || !words.length ? items : [html("li", { class: "note" }, "Nothing matches.")]);
  });
  $("search").addEventListener("blur", () => showResults([]));
  $("search").addEventListener("keydown", (event) => {
    const current = $("results").querySelector("[aria-selected=true]");
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) pointAt([...$("results").children].indexOf(current) + step);
    else if (event.key === "Enter") current?.click();
    else if (event.key === "Escape") $("search").blur();
    else return;
    event.preventDefault();
  });

  const view = () => (tab === "Matrix" ? matrix : canvas);
  const [zoomIn, zoomOut, fit] = [() => view().zoom(1.3), () => view().zoom(1 / 1.3), () => view().fit()];
  const escape = () => (selected ? clear() : scene.isInner && showScope(scope));
  const KEYS = { "/": () => $("search").select(), "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: fit, Escape: escape };
  addEventListener("keydown", (event) => {
    if (event.target === $("search") || event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
    event.preventDefault();
    KEYS[event.key]();
  });
  $("zoom-in").addEventListener("click", zoomIn);
  $("zoom-out").addEventListener("click", zoomOut);
  $("zoom-fit").addEventListener("click", fit);

  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.addEventListener("change", matrix.paint);
  $("theme").addEventListener("click", () => {
    const root = document.documentElement.dataset;
    root.theme = (root.theme ? root.theme === "dark" : prefersDark.matches) ? "light" : "dark";
    matrix.paint();
  });
  for (const button of $("summary").querySelectorAll("[data-stage]")) {
    const stage = stageById.get(button.dataset.stage);
    if (stage) button.addEventListener("click", go(stage));
    else button.replaceWith(html("p", {}, [...button.childNodes]));
  }

  showScope(scope);
  return { select, open, enter, clear };
})();
