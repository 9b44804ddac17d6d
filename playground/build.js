// Adds the playground, the editor's scripts and the manual to a folder that has the course.
// Usage: node build.js FOLDER

import { copyFile, readFile, readdir, writeFile } from "node:fs/promises";
import { basename, join, posix } from "node:path";

import { build } from "esbuild";
import { Marked } from "marked";
import { gfmHeadingId } from "marked-gfm-heading-id";

import { fragmentOf } from "./web/link.js";

const [folder] = process.argv.slice(2);
const root = join(import.meta.dirname, "..");
const assets = join(folder, "assets");
const read = (path) => readFile(join(root, path), "utf8");
const template = (name) => read(`warpsift/templates/html/${name}`);

const POLICY = [
  "default-src 'none'",
  "style-src 'self' 'unsafe-inline'",
  "script-src 'self' 'wasm-unsafe-eval'",
  "connect-src 'self'",
  "img-src 'self' data:",
].join("; ");

async function writePage(name, title, body) {
  const page = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<title>${title}</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="assets/editing.css">
<link rel="stylesheet" href="assets/page.css">
</head>
<body>
${await template("tips.html")}${await template("navigation.html")}<main>
${body}</main>
<script src="assets/page.js"></script>
</body>
</html>
`;
  await writeFile(join(folder, name), page);
}

const pageOf = (path) => path.toLowerCase().replace("/", "-").replace(/\.md$/, ".html");

// A link to a file that is not in the site keeps only its words.
async function writeManualPage(path, manual) {
  async function adapt(token) {
    if (token.type === "code" && token.lang === "sift") {
      const state = { file: "example.sift", text: `${token.text}\n`, view: "check", choices: [] };
      const link = `<p><a href="playground.html${await fragmentOf(state)}">Open in the playground</a></p>`;
      Object.assign(token, { type: "html", text: new Marked().parser([token]) + link });
    }
    if (!["link", "image"].includes(token.type) || /^(#|https?:)/.test(token.href)) return;
    const [file, anchor] = posix.join(posix.dirname(path), token.href).split("#");
    if (token.type === "image") {
      await copyFile(join(root, file), join(assets, basename(file)));
      token.href = `assets/${basename(file)}`;
    } else if (manual.includes(file)) token.href = pageOf(file) + (anchor ? `#${anchor}` : "");
    else token.type = "text";
  }
  const html = await new Marked(gfmHeadingId(), { async: true, walkTokens: adapt }).parse(await read(path));
  const title = html.match(/<h1.*?>(.*?)<\/h1>/)[1].replace(/<.*?>/g, "");
  await writePage(pageOf(path), `${title} – manual`, `<article class="manual">\n${html}</article>\n`);
}

// The bundles hold the editor's code, whose licences ask to go with it.
async function writeLicences(inputs) {
  const packages = new Set(inputs.flatMap((path) => path.match(/^node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
  // It has no such file: its notice is a comment, which the bundle keeps.
  packages.delete("node_modules/xz-decompress");
  const notice = async (path) => `${path.replace("node_modules/", "")}\n\n${await read(`playground/${path}/LICENSE`)}`;
  await writeFile(join(assets, "licences.txt"), (await Promise.all([...packages].map(notice))).join("\n\n"));
}

const common = { absWorkingDir: import.meta.dirname, outdir: assets, bundle: true, minify: true };
const scripts = ["web/playground.js", "web/exercise.js", "web/contents.js", "web/editing.css"];
const { metafile } = await build({ ...common, entryPoints: scripts, format: "esm", splitting: true, metafile: true });
await build({ ...common, entryPoints: ["web/worker.js"] });
await writeLicences(Object.keys(metafile.inputs));
for (const name of ["page.css", "page.js"]) await writeFile(join(assets, name), await template(name));
await writePage("playground.html", "warpsift playground", await read("playground/web/playground.html"));

const docs = (await readdir(join(root, "docs"))).filter((name) => name.endsWith(".md"));
const manual = ["README.md", ...docs.map((name) => `docs/${name}`)];
for (const path of manual) await writeManualPage(path, manual);
