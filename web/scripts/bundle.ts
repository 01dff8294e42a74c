/** Writes web/dist from the sources and the wasm module in web/pkg. */

import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { type BuildOptions, build } from "esbuild";
import { examples } from "./examples.ts";
import { completePackage } from "./package.ts";
import { at } from "./paths.ts";

/** The npm packages that are built into the page. Their licences ask to travel with it. */
const BUNDLED = ["@fontsource-variable/inter", "@fontsource-variable/jetbrains-mono", "diff", "marked"];

async function bundle(entry: string, options: BuildOptions): Promise<string> {
  const { outputFiles } = await build({
    ...options,
    entryPoints: [at("web/src", entry)],
    bundle: true,
    minify: true,
    target: ["chrome117", "firefox121", "safari17"],
    write: false,
  });
  return outputFiles.map((file) => file.text).join("");
}

function digest(text: string, encoding: "base64" | "hex"): string {
  return createHash("sha256").update(text).digest(encoding);
}

/** Nothing may be fetched or sent. That is why the wasm module travels inside a script. */
function policy(scripts: string, styles: string): string {
  return [
    "default-src 'none'",
    `script-src ${scripts} 'wasm-unsafe-eval'`,
    `style-src ${styles}`,
    "worker-src blob:",
    "img-src data:",
    "font-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types worker",
  ].join("; ");
}

function writePage(name: string, slots: Record<string, string>): void {
  const icon = `data:image/svg+xml;base64,${readFileSync(at("web/src/icon.svg"), "base64")}`;
  const template = readFileSync(at("web/src/index.html"), "utf8");
  const page = template.replace(/\{\{(\w+)\}\}/g, (slot, key) => (key === "icon" ? icon : (slots[key] ?? slot)));
  writeFileSync(at("web/dist", name), page);
}

/** Writes a file under a name that changes with its content, so that no cache mixes two versions. */
function writeAsset(stem: string, extension: string, content: string): string {
  const name = `${stem}-${digest(content, "hex").slice(0, 8)}.${extension}`;
  writeFileSync(at("web/dist", name), content);
  return name;
}

function licences(): string {
  const texts = BUNDLED.map((name) => `${name}\n\n${readFileSync(at("web/node_modules", name, "LICENSE"), "utf8")}`);
  return `/*\n${texts.join("\n\n").replaceAll("*/", "* /").replaceAll("\r", "")}*/\n`;
}

await completePackage();
const worker = await bundle("worker/main.ts", { define: { "import.meta.url": '""' } });
const script = await bundle("main.ts", {
  define: { WORKER_SOURCE: JSON.stringify(worker), EXAMPLES: JSON.stringify(examples()) },
});
const styles = (await bundle("styles/index.css", { loader: { ".woff2": "dataurl" } })) + licences();
const packed = gzipSync(readFileSync(at("web/pkg/whyoom_bg.wasm")), { level: 9 });
const engine = `var whyoomEngine="${packed.toString("base64")}"`;

rmSync(at("web/dist"), { recursive: true, force: true });
mkdirSync(at("web/dist"));
writePage("index.html", {
  policy: policy("'self'", "'self'"),
  styles: `<link rel="stylesheet" href="${writeAsset("page", "css", styles)}">`,
  scripts: [writeAsset("page", "js", script), writeAsset("engine", "js", engine)]
    .map((name) => `<script defer src="${name}"></script>`)
    .join("\n"),
  offline: '<a class="quiet offline" href="whyoom.html" download>Save for offline use</a>',
});

// Within a script element, an HTML parser treats this sequence specially. It occurs only in strings and patterns.
const inline = [script.replaceAll("<!--", "\\x3c!--"), engine];
const allowed = (text: string) => `'sha256-${digest(text, "base64")}'`;
writePage("whyoom.html", {
  policy: policy(inline.map(allowed).join(" "), allowed(styles)),
  styles: `<style>${styles}</style>`,
  scripts: inline.map((text) => `<script>${text}</script>`).join("\n"),
  offline: "",
});
console.log(`Built ${at("web/dist")}`);
