// Draws digits on the page in Chromium, with a mouse and with a finger, and checks its answers.
// Usage: node test.mjs PAGE.html SCREENSHOT.png, in a folder where playwright-core is installed.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

const { chromium } = createRequire(resolve("package.json"))("playwright-core");
const [path, screenshot] = process.argv.slice(2);

/** Points on an ellipse, clockwise from one angle to another. Coordinates run from 0 to 1. */
const arc = (x, y, across, down, from, to) =>
  Array.from({ length: 13 }, (_, step) => {
    const angle = ((from + ((to - from) * step) / 12) * Math.PI) / 180;
    return [x + across * Math.cos(angle), y + down * Math.sin(angle)];
  });

const DIGITS = [
  ["0", [arc(0.5, 0.5, 0.2, 0.32, 0, 360)]],
  ["1", [[[0.55, 0.15], [0.47, 0.85]]]],
  ["4", [[[0.35, 0.15], [0.25, 0.55], [0.75, 0.55]], [[0.63, 0.2], [0.6, 0.88]]]],
  // Small, and in a corner.
  ["7", [[[0.1, 0.1], [0.4, 0.1], [0.2, 0.5]]]],
  ["3", [[...arc(0.48, 0.33, 0.19, 0.16, -150, 90), ...arc(0.48, 0.67, 0.22, 0.18, -90, 150)]]],
];

async function withMouse(page, [first, ...rest]) {
  await page.mouse.move(...first);
  await page.mouse.down();
  for (const point of rest) await page.mouse.move(...point);
  await page.mouse.up();
}

async function withFinger(page, points) {
  const session = await page.context().newCDPSession(page);
  const touch = (type, touchPoints) => session.send("Input.dispatchTouchEvent", { type, touchPoints });
  for (const [at, [x, y]] of points.entries()) await touch(at ? "touchMove" : "touchStart", [{ x, y }]);
  await touch("touchEnd", []);
}

async function answerOf(page) {
  await page.waitForSelector('body[aria-busy="false"]');
  return page.textContent("#answer");
}

async function drawAll(browser, stroke, device) {
  const page = await browser.newPage(device);
  // The unoptimised page is slow on a busy machine.
  page.setDefaultTimeout(240_000);
  page.on("pageerror", (error) => assert.fail(error));
  page.on("request", (request) => assert.match(request.url(), /^file:/));
  await page.goto(pathToFileURL(path).href);
  for (const [digit, strokes] of DIGITS) {
    await answerOf(page);
    await page.click("#clear");
    assert.match(await answerOf(page), /^Draw/);
    const { x, y, width, height } = await page.locator("#pad").boundingBox();
    for (const points of strokes) {
      await stroke(page, points.map(([across, down]) => [x + across * width, y + down * height]));
    }
    assert.equal(await answerOf(page), digit);
    const percents = (await page.locator("td:last-child").allTextContents()).map(parseFloat);
    assert.ok(Math.abs(percents.reduce((sum, percent) => sum + percent) - 100) < 1, `${percents}`);
    console.log(`${stroke.name}: ${digit} (${percents[digit]}%)`);
  }
  return page;
}

const folders = process.env.PATH.split(delimiter);
const onPath = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) => folders.map((folder) => join(folder, name)));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
assert.ok(executablePath, "Chromium isn't on PATH; install it, or give its path in CHROMIUM");
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
try {
  const phone = await drawAll(browser, withFinger, { viewport: { width: 360, height: 640 }, hasTouch: true, isMobile: true });
  await phone.close();
  const page = await drawAll(browser, withMouse, { viewport: { width: 720, height: 490 } });
  await page.screenshot({ path: screenshot });
} finally {
  await browser.close();
}
