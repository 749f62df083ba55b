// When each stage of a run ran.

function timelineRow(stage, total) {
  const hasEnd = "seconds" in stage;
  const look = present(["bar", stage.critical && "critical", !hasEnd && "endless"]).join(" ");
  const bar = "start" in stage && html("span", { class: look });
  if (bar) {
    bar.style.marginLeft = `${(stage.start / total) * 100}%`;
    bar.style.width = `${((hasEnd ? stage.seconds : total - stage.start) / total) * 100}%`;
  }
  return html(
    "button",
    {
      class: stage.state,
      title: dotted(stage.id, stage.reason),
      click: () => page.select(stage, { focus: true }),
    },
    html("span", {}, mark(stage.state), code(stage.id)),
    html("span", {}, bar),
    html("span", { class: "note" }, dotted(wordsOf(stage), hasEnd && took(stage.seconds))),
  );
}

class TimelineView {
  frame = $("timeline");
  #rows = new Map();

  show({ selected }) {
    if (!this.frame.firstChild) this.#draw();
    for (const [stage, row] of this.#rows) row.classList.toggle("selected", stage === selected);
  }

  #draw() {
    const endOf = (stage) => (stage.start ?? 0) + (stage.seconds ?? 0);
    const total = stages.reduce((end, stage) => Math.max(end, endOf(stage)), data.seconds) || 1;
    const ticks = [0, 0.5, 1].map((part) => html("span", {}, took(total * part)));
    const ordered = stages.toSorted((a, b) => (a.start ?? total + 1) - (b.start ?? total + 1));
    this.#rows = new Map(ordered.map((stage) => [stage, timelineRow(stage, total)]));
    fill(this.frame, html("div", {}, html("span"), html("span", { class: "axis" }, ticks)), [
      ...this.#rows.values(),
    ]);
  }

  reveal(stage) {
    const row = this.#rows.get(stage);
    if (row) this.frame.scrollTop = row.offsetTop - this.frame.clientHeight / 2;
  }

  focus(stage) {
    (this.#rows.get(stage) ?? this.frame).focus({ preventScroll: true });
  }

  get memory() {
    return { y: this.frame.scrollTop };
  }

  set memory({ y }) {
    this.frame.scrollTop = y;
  }
}
