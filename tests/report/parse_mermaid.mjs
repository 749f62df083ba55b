// Parses each diagram in a JSON list on standard input with Mermaid itself, and prints its size.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const require = createRequire(`${process.argv[2]}/`);
const { JSDOM } = require("jsdom");
globalThis.window = new JSDOM("").window;
globalThis.document = window.document;
const { default: mermaid } = await import(pathToFileURL(require.resolve("mermaid")));

const sizes = [];
for (const text of JSON.parse(readFileSync(0, "utf8"))) {
  if (await mermaid.parse(text, { suppressErrors: true })) {
    const { db } = await mermaid.mermaidAPI.getDiagramFromText(text);
    sizes.push([db.getVertices().size, db.getEdges().length]);
  } else sizes.push(null);
}
console.log(JSON.stringify(sizes));
