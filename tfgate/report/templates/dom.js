// The only ways in which elements are made. Text never passes through a parser.

const $ = (id) => document.getElementById(id);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
// The width at which page.css puts the graph below the summary.
const narrowScreen = matchMedia("(max-width: 860px)");

// Lists may nest, and whatever is empty or false is left out.
const present = (children) => children.flat(Infinity).filter(Boolean);

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of present(children)) element.append(child);
  return element;
}

// An attribute whose value is a function listens to the event of that name.
function dressed(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(dressed(document.createElement(tag), attributes), children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(dressed(document.createElementNS($("graph").namespaceURI, tag), attributes), children);
}

const code = (text) => html("code", {}, text);
const note = (...children) => html("p", { class: "note" }, children);

const ruler = document.createElement("canvas").getContext("2d");
const FONT = getComputedStyle(document.body).fontFamily;

function textWidth(text, style) {
  ruler.font = `${style} ${FONT}`;
  return ruler.measureText(text).width;
}
