/** Forms, confirmation, outcomes and tickets. */

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { form, freePort, plantPage, press, query, region, send, shows, until } from "./rig.js";

const RUNS = `msgrpc call plantServer plant.runs '"dispense"'`;

test("the contract has its docs, a query is one click, and a command is confirmed first", async () => {
  const { rig, page } = await plantPage();
  await shows(region(page, "plant 1.2"), "A plant for testing other implementations against.");
  await shows(await form(page, "add"), /query add\(a: f64, b: f64\) -> f64.*The sum\./);
  await shows(await query(page, "add", { a: "2", b: "-0.5" }), /Succeeded.*1\.5/);
  await shows(await query(page, "secret"), /Did not run.*Forbidden/);

  await press(await form(page, "dispense", { label: "batch 17" }), "Send…");
  await shows(page.getByRole("dialog"), 'plant.dispense("batch 17")');
  await press(page.getByRole("dialog"), "Go back");
  assert.equal(rig.shell(RUNS), "0");
  const card = await send(page, "dispense");
  await shows(card, "Succeeded");
  const key = /key (console-\w{24})/.exec(await card.innerText())?.[1];
  assert.equal(
    rig.shell(`msgrpc outcome --idempotency-key ${key} plantServer plant.dispense`),
    '{"state":"succeeded","value":1}',
  );

  await shows(
    await send(page, "writeSetpoint", { value: "9007199254740993" }),
    /Succeeded.*\)9007199254740993/,
  );
  await shows(await send(page, "fail", { message: "jammed" }), /Failed.*Exception: jammed/);
});

test("a call is copied as a command line that does the same", async () => {
  const { rig, page } = await plantPage();
  const text = `it's "$(touch hacked)" \\ ü`;
  await press(await form(page, "echo", { value: JSON.stringify(text) }), "Copy as command line");
  await shows(page.getByRole("dialog"), "on the clipboard");
  const line = await page.evaluate(() => navigator.clipboard.readText());
  assert.equal(JSON.parse(rig.shell(`unset MSGRPC_URL; ${line}`)), text);
  await press(page.getByRole("dialog"), "Close");

  const card = await send(page, "dispense");
  await shows(card, "Succeeded");
  await press(card, "Copy as command line");
  assert.equal(rig.shell(await page.getByLabel("Command line", { exact: true }).inputValue()), "1");
  assert.equal(rig.shell(RUNS), "1");
});

test("a ticket shows its progress and can be cancelled, and streams go both ways", async () => {
  const { rig, page } = await plantPage();
  await shows(await send(page, "export", { steps: "3", ms: "1" }), /Succeeded.*"rows":3/);
  const card = await send(page, "export", { steps: "6000", ms: "50" });
  await shows(card, /Under way.*Progress: \d+/);
  await press(card, "Cancel");
  await shows(card, "Failed");

  await shows(await query(page, "count", { n: "3" }), /Succeeded.*1233 items/);
  await shows(await query(page, "download", { n: "300000" }), /Succeeded.*300000 bytes/);
  const bytes = Uint8Array.from({ length: 300_000 }, (_, index) => index % 251);
  await (await form(page, "upload")).getByLabel("data").setInputFiles(rig.write("image.bin", bytes));
  await shows(await send(page, "upload"), createHash("sha256").update(bytes).digest("hex"));
});

test("a command that may have run looks different, and can be asked about, retried and cancelled", async () => {
  const { rig, plant, page } = await plantPage();
  const slow = await send(page, "dispense", { ms: "2500", "Timeout in seconds": "1" });
  await shows(slow, "May have run");
  await shows(page.getByRole("navigation"), "1 may have run");
  const refused = await query(page, "secret");
  await shows(refused, "Did not run");
  const looks = (card: HTMLElement): string[] => [
    getComputedStyle(card).backgroundColor,
    getComputedStyle(card).borderTopStyle,
  ];
  const [doubtful, plain] = [await slow.evaluate(looks), await refused.evaluate(looks)];
  assert(doubtful.every((look, index) => look !== plain[index]));
  assert.equal(await refused.getByRole("button", { name: "Ask" }).count(), 0);
  await press(slow, "Ask");
  await shows(slow, /Succeeded.*\)1/);

  const retried = await send(page, "dispense");
  await shows(retried, "May have run");
  await until(() => rig.shell("msgrpc call plantServer msgrpc.stats").includes('"inFlight":{"calls":0'));
  await press(retried, "Retry under the same key");
  await press(page.getByRole("dialog"), "Retry");
  await shows(retried, /Succeeded.*\)2/);
  assert.equal(rig.shell(RUNS), "2");

  plant.process.kill("SIGSTOP");
  const lost = await send(page, "dispense");
  await shows(lost, "May have run");
  await plant.kill();
  await shows(page.getByRole("main"), "is offline");
  await press(lost, "Retry under the same key");
  await press(page.getByRole("dialog"), "Retry");
  await shows(lost, /May have run.*an earlier one may have/);
  await shows(await send(page, "raise", { text: "late" }), /Did not run.*offline/);

  await rig.plant();
  await page.reload();
  await page.getByRole("link", { name: "Calls" }).click();
  const restored = page.locator(".call");
  await shows(restored, /May have run.*dispense/);
  await press(restored, "Ask");
  await shows(restored, /May have run.*no record/);
  await press(restored, "Cancel");
  await shows(restored, "Did not run");
  assert.equal(rig.shell(RUNS), "0");
});

test("a command outlives the death of the broker and of the console", async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const words = [
    "--listen",
    address,
    "--token-file",
    new URL("../tests/token.txt", import.meta.url).pathname,
  ];
  const { rig, console, page } = await plantPage(...words);
  const first = await send(page, "dispense", { ms: "1500", "Timeout in seconds": "3" });
  await until(() => rig.shell(RUNS) === "1");
  await rig.broker.kill();
  await shows(page.getByRole("alert"), "not connected");
  await shows(first, "May have run");
  await shows(await send(page, "raise", { text: "unheard" }), "Did not run");
  await rig.startBroker();
  await shows(page.getByRole("main"), "answers in");
  await press(first, "Ask");
  await shows(first, /Succeeded.*\)1/);

  const second = await send(page, "export", { steps: "40", ms: "100" });
  await shows(second, "Progress");
  await console.kill();
  await shows(page.getByRole("alert"), "does not answer");
  await shows(second, /May have run.*lost the console/);
  await rig.console(...words);
  await page.getByRole("alert").waitFor({ state: "hidden" });
  await press(second, "Ask");
  await shows(second, /Succeeded.*"rows":40/);
});

test("a command that is held up on its way to the console is not sent late", async () => {
  const { rig, page } = await plantPage();
  await page.evaluate(() => {
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (data) {
      setTimeout(() => send.call(this, data), 2000);
    };
  });
  await shows(await send(page, "dispense", { "Timeout in seconds": "1" }), /Did not run.*its time ran out/s);
  assert.equal(rig.shell(RUNS), "0");
});

test("a job that its server gives up may have run, and is not called failed", async () => {
  const { plant, page } = await plantPage();
  const card = await send(page, "export", { steps: "6000", ms: "50" });
  await shows(card, /Under way.*Progress: \d+/);
  await plant.kill("SIGTERM");
  await shows(card, /May have run.*Exception/s);
});
