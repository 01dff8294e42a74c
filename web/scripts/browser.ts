/** Serves the built site and opens it in Chromium, for the tests, the benchmark and the screenshot. */

import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { delimiter, extname, join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { at } from "./paths.ts";

const TYPES: Record<string, string> = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css" };
/** Not the root, so that an absolute address in the site would fail. */
const FOLDER = "/some/folder/";

export interface Site {
  url: string;
  browser: Browser;
  /** Opens the page and waits until it has nothing left to load. */
  open(options?: BrowserContextOptions, url?: string): Promise<Page>;
  close(): Promise<void>;
}

/** Finds a browser's program, which a variable of the environment may name. */
export function findBrowser(variable: string, names: string[]): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const places = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  const found = process.env[variable] ?? places.find((place) => existsSync(place));
  if (!found) throw new Error(`${names[0]} is not on the PATH: install it, or set ${variable} to its program`);
  return found;
}

/** Serves web/dist on this machine. */
export async function host(): Promise<{ url: string; close(): void }> {
  const names = readdirSync(at("web/dist"));
  const server = createServer((request, response) => {
    const name = request.url === FOLDER ? "index.html" : names.find((name) => FOLDER + name === request.url);
    if (!name) return response.writeHead(404).end();
    response.writeHead(200, { "content-type": TYPES[extname(name)] }).end(readFileSync(at("web/dist", name)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}${FOLDER}`;
  return { url, close: () => server.close() };
}

export async function serve(): Promise<Site> {
  const executablePath = findBrowser("CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]);
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const { url, close } = await host();
  return {
    url,
    browser,
    async open(options, address = url) {
      const page = await browser.newPage({
        viewport: { width: 1280, height: 800 },
        permissions: ["clipboard-read", "clipboard-write"],
        ...options,
      });
      await page.goto(address);
      await page.locator("html.ready").waitFor();
      return page;
    },
    async close() {
      await browser.close();
      close();
    },
  };
}

/** Waits until the page shows the answer to its present input. */
export async function answered(page: Page): Promise<void> {
  await page.locator('#result[aria-busy="false"]').waitFor();
}

/** Replaces a box's text through the real clipboard. */
export async function paste(page: Page, text: string, box: "#log" | "#code" = "#log"): Promise<void> {
  if (!(await page.locator(box).isVisible())) await page.getByText("Training code").click();
  await page.locator(box).press("ControlOrMeta+a");
  await pasteAtCaret(page, text);
}

export async function pasteAtCaret(page: Page, text: string): Promise<void> {
  await page.evaluate((text) => navigator.clipboard.writeText(text), text);
  await page.keyboard.press("ControlOrMeta+v");
  await answered(page);
}

/** Drags files from the disk onto the page, as the operating system would. */
export async function drop(page: Page, ...files: string[]): Promise<void> {
  // The list is drawn anew once the drop has been taken.
  const before = await page.locator("#file-list").evaluateHandle((list) => list.firstChild);
  const session = await page.context().newCDPSession(page);
  for (const type of ["dragEnter", "dragOver", "drop"] as const) {
    await session.send("Input.dispatchDragEvent", {
      type,
      x: 200,
      y: 200,
      data: { items: [], files, dragOperationsMask: 1 },
    });
  }
  await page.locator("#file-list li").first().waitFor();
  await page.evaluate(async (old) => {
    while (old?.isConnected) await new Promise(requestAnimationFrame);
  }, before);
}
