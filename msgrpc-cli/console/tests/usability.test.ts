/** Large networks, the keyboard, narrow screens, and the forms of every kind of type. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { connectAsync } from "mqtt";
import type { Page } from "playwright-core";
import { form, press, Rig, send, shows, until } from "./rig.js";

async function tabTo(page: Page, text: string): Promise<void> {
  const focused = (): Promise<string> =>
    page.evaluate(
      () => (document.activeElement?.closest("label") ?? document.activeElement)?.textContent ?? "",
    );
  for (let presses = 0; !(await focused()).startsWith(text); presses++) {
    assert(presses < 100, `Tab never reaches ${text}`);
    await page.keyboard.press("Tab");
  }
}

test("it stays usable with 5,000 peers and 1,000 frames a second", async (t) => {
  const rig = await Rig.start();
  await rig.plant();
  const fleet = await connectAsync(rig.url, { protocolVersion: 5, reconnectPeriod: 0 });
  fleet.stream.setMaxListeners(0);
  t.after(() => fleet.end(true));
  const site = (number: number): string => `site-${String(number % 5000).padStart(4, "0")}`;
  const announce = (_: unknown, number: number): unknown =>
    fleet.publishAsync(`msgrpc/v2/presence/${site(number)}`, "online", { retain: true });
  await Promise.all(Array.from({ length: 5000 }, announce));
  const page = await rig.open(await rig.console());

  const began = performance.now();
  let calls = 0;
  const flood = setInterval(() => {
    for (; calls < (performance.now() - began) / 2; calls++) {
      const shared = { correlationData: Buffer.from(String(calls)), contentType: "application/json" };
      const call = {
        "mr-kind": "call",
        "mr-src": "hub",
        "mr-path": "site",
        "mr-method": "read",
        "mr-ttl": "1000",
      };
      fleet.publish(`msgrpc/v2/req/${site(calls)}`, "[]", {
        properties: { ...shared, userProperties: call },
      });
      const result = { "mr-kind": "result", "mr-src": site(calls) };
      if (calls !== 7)
        fleet.publish("msgrpc/v2/rsp/hub", "1", { properties: { ...shared, userProperties: result } });
    }
  }, 20);
  t.after(() => clearInterval(flood));

  await shows(page.getByRole("main"), /500[01] online.*Showing 100 of/);
  await page.getByLabel("Filter").fill("site-4999");
  await shows(page.getByRole("main"), "Showing 1 of 1");
  await page.getByRole("link", { name: "Traffic" }).click();
  await shows(page.getByRole("main"), /\d{5} frames, 1 unanswered/);
  assert.equal(await page.locator("tbody tr").count(), 100);
  await page.getByLabel("Only unanswered").check();
  await shows(page.locator("tr.unanswered"), "hub → site-0007");

  await page.getByRole("link", { name: "Peers" }).click();
  await page.getByRole("link", { name: "plantServer" }).click();
  await shows(await send(page, "writeSetpoint", { value: "5" }), "Succeeded");
  clearInterval(flood);
});

test("a command is made by keyboard alone, on a narrow screen", async () => {
  const rig = await Rig.start();
  await rig.plant();
  const page = await rig.open(await rig.console(), 360);
  const assertFits = async (): Promise<void> =>
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await shows(page.getByRole("row"), "plantServer");
  await assertFits();
  await page.keyboard.type("/plant");
  await tabTo(page, "plantServer");
  await page.keyboard.press("Enter");
  await shows(page.getByRole("main"), "writeSetpoint");
  await tabTo(page, "writeSetpoint");
  await page.keyboard.press("Enter");
  await tabTo(page, "value");
  await page.keyboard.type("1200\n");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal(rig.shell("msgrpc call plantServer plant.readSetpoint"), "0");

  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await shows(page.locator(".call"), /Succeeded.*1200/);
  await assertFits();
  await page.getByRole("link", { name: "Traffic" }).click();
  await shows(page.getByRole("row"), "plant.writeSetpoint");
  await assertFits();
});

test("a form is made from a struct, an enum, a list, a tuple and bytes", async () => {
  const rig = await Rig.start();
  const ramp = { type: "object", properties: { rate: { type: "number" } }, required: ["rate"] };
  const Mode = {
    oneOf: [
      { enum: ["Off"] },
      { type: "object", properties: { Ramp: ramp }, required: ["Ramp"], additionalProperties: false },
    ],
  };
  const properties = {
    mode: { $ref: "#/$defs/Mode" },
    note: { type: ["string", "null"], description: "For the log." },
    heated: { type: "boolean" },
    valves: { type: "array", items: { type: "integer" } },
    range: { type: "array", prefixItems: [{ type: "integer" }, { type: "string" }] },
    seal: { type: "string", contentEncoding: "base64" },
    next: { anyOf: [{ $ref: "#/$defs/Recipe" }, { type: "null" }] },
  };
  const Recipe = { type: "object", properties, required: ["mode", "heated", "valves", "range", "seal"] };
  const methods = [{ name: "load", paramNames: ["recipe"], paramSchemas: [{ $ref: "#/$defs/Recipe" }] }];
  rig.write(
    "mixer.json",
    JSON.stringify({ name: "mixer", namespaces: [{ name: "mixer", methods, $defs: { Mode, Recipe } }] }),
  );
  const mock = await rig.serve("mock", "mixer.json");
  const page = await rig.open(await rig.console());
  await page.getByRole("link", { name: "mixer" }).click();

  const method = await form(page, "load", { "range 1": "7.5", "range 2": "bar", seal: "00 fF" });
  await method.getByRole("combobox", { name: "mode" }).selectOption({ label: "Ramp" });
  await method.getByRole("combobox", { name: "heated" }).selectOption({ label: "true" });
  await method.getByLabel("rate").fill("1e-3");
  for (const valve of ["3", "4"]) {
    await press(method, "Add to valves");
    await page.keyboard.type(valve);
  }
  await press(method, "Send…");
  assert.equal(await method.locator("input:invalid").count(), 1);
  assert.equal(await page.getByRole("dialog").count(), 0);
  await shows(await send(page, "load", { "range 1": "7" }), "Succeeded");
  await until(() => mock.lines.length > 1);
  const recipe = {
    heated: true,
    mode: { Ramp: { rate: 0.001 } },
    range: [7, "bar"],
    seal: [0, 255],
    valves: [3, 4],
  };
  assert.deepEqual(JSON.parse(mock.lines[1] ?? "").args, [recipe]);
});
