/** Takes the README's picture. */

import { answered, serve } from "./browser.ts";
import { at } from "./paths.ts";

const site = await serve();
const page = await site.open({ viewport: { width: 1280, height: 990 } });
await page.locator(".example").nth(1).click();
await answered(page);
await page.getByRole("button", { name: "Download the patch" }).first().waitFor();
await page.evaluate(() => scrollTo(0, 0));
await page.mouse.move(0, 0);
await page.screenshot({ path: at("docs/web.png") });
await site.close();
