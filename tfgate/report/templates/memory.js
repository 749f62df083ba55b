// What a place looked like: its scrolling, its folds and the focus. The browser keeps this with each entry of
// its history, so that going back or reloading returns to the very spot.

const FOCUSABLE = "a, button, summary, [tabindex]";
const SCROLLED = ["summary", "details"];

// The focus as an element's id, and a place among what can be focused in it. Drawing again gives the same
// places.
function focusSpot() {
  const element = document.activeElement;
  const holder = element.closest("[id]");
  return holder && { id: holder.id, place: [...holder.querySelectorAll(FOCUSABLE)].indexOf(element) };
}

function focusAt(spot) {
  const holder = spot && $(spot.id);
  const element = holder && (holder.querySelectorAll(FOCUSABLE)[spot.place] ?? holder);
  element?.focus({ preventScroll: true });
  return element === document.activeElement;
}

function takeMemory(view) {
  return {
    view: view.memory,
    folds: [...document.querySelectorAll("aside details")].map((fold) => fold.open),
    scrolls: SCROLLED.map((id) => $(id).scrollTop),
    windowScroll: scrollY,
    focus: focusSpot(),
    query: $("search").value,
  };
}

function restoreMemory(memory, view, finder) {
  for (const [place, fold] of document.querySelectorAll("aside details").entries()) {
    fold.open = memory.folds[place] ?? fold.open;
  }
  if (!focusAt(memory.focus)) document.activeElement.blur();
  finder.restore(memory.query);
  view.memory = memory.view;
  for (const [place, id] of SCROLLED.entries()) $(id).scrollTop = memory.scrolls[place];
  scrollTo(0, memory.windowScroll);
}
