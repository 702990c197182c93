/** Peers, events, state, leases, statistics and traffic, also while the server and the broker die. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { connectAsync } from "mqtt";
import type { Locator, Page } from "playwright-core";
import { plantPage, press, Rig, region, send, shows, until } from "./rig.js";

function row(page: Page, text: string | RegExp): Locator {
  return page.getByRole("row").filter({ hasText: text });
}

test("peers and replicas come and go, and a frozen one is not called online", async () => {
  const rig = await Rig.start();
  const page = await rig.open(await rig.console());
  const plant = await rig.plant();
  await shows(row(page, "plantServer"), /online(now|\d+ s ago)/);
  for (const _ of [1, 2]) await rig.plant("--name", "doser", "--group", "dosers");
  rig.shell("for i in 1 2 3 4; do msgrpc call doser plant.dispense; done");
  await shows(row(page, /^doser/), /no presence.*\(.*\), .*\(.*\)/);

  plant.process.kill("SIGSTOP");
  rig.shell("! msgrpc call --timeout 500ms plantServer plant.add 1 2");
  await shows(row(page, "plantServer"), "not answering");
  await plant.kill();
  await shows(row(page, "plantServer"), /offline\d+ s ago/);
  await rig.plant();
  await shows(row(page, "plantServer"), "online");
  await rig.broker.kill();
  await shows(row(page, "plantServer"), "unknown");
  await rig.startBroker();
  await shows(row(page, "plantServer"), "online");

  await page.getByRole("link", { name: "doser" }).click();
  await until(
    async () => (await region(page, "Statistics").getByRole("heading", { name: "Replica" }).count()) === 2,
  );
});

test("events show their gaps, and a state is plotted and marked stale", async () => {
  const { rig, plant, page } = await plantPage();
  const [alarms, state] = [region(page, "plant.alarm"), region(page, "plant.setpoint")];
  const listener = await connectAsync(rig.url, { protocolVersion: 5, reconnectPeriod: 0 });
  await listener.subscribeAsync("msgrpc/v2/evt/+");
  let skipAhead: (() => unknown) | undefined;
  listener.on("message", (topic, payload, { properties }) => {
    const userProperties = { ...properties?.userProperties };
    if (userProperties["mr-event"] !== "alarm") return;
    userProperties["mr-seq"] = String(Number(userProperties["mr-seq"]) + 4);
    skipAhead ??= () => listener.publishAsync(topic, payload, { qos: 1, properties: { userProperties } });
  });
  await shows(state.locator(".value"), /^0$/);
  await until(() => rig.shell(`msgrpc call plantServer plant.raise '"hot"'`) && skipAhead);
  await shows(alarms, '["hot"]');
  await skipAhead?.();
  await shows(alarms, /Gap: \d missed/);
  await listener.endAsync();

  rig.shell("msgrpc call plantServer plant.writeSetpoint 1200");
  await shows(state, "0 to 1200 in the last");
  assert.match(
    (await state.locator("svg path").getAttribute("d")) ?? "",
    /^M[\d.]+ 100\.00H[\d.]+V0\.00H100\.00$/,
  );

  await plant.kill();
  await shows(state, /Stale since.*1200/);
  await shows(alarms, "Lost");
  await rig.plant();
  await shows(state.locator(".value"), /^0$/);
  assert.doesNotMatch(await state.innerText(), /Stale/);
  await until(
    async () =>
      rig.shell(`msgrpc call plantServer plant.raise '"again"'`) && /again"/.test(await alarms.innerText()),
  );
  await shows(alarms, "the count has started again");

  await rig.broker.kill();
  await shows(state, "Stale since");
  await shows(region(page, "Statistics"), "stale");
  await rig.startBroker();
  await until(async () => !/Stale/.test(await state.innerText()));
});

test("a lease fences the leased methods, names its holder, and ends with the page", async () => {
  const { rig, page } = await plantPage("--name", "desk");
  const lease = region(page, "Lease of plant");
  const take = async (): Promise<void> => {
    await press(lease, "Take control…");
    await press(page.getByRole("dialog"), "Take control");
  };
  await shows(await send(page, "jog"), /Did not run.*NotInControl/);
  await take();
  await shows(lease, /desk has control.*This page has control/);
  await shows(await send(page, "jog"), "Succeeded");
  await press(lease, "Release");
  await shows(lease, "Nobody has control");

  rig.shell("msgrpc lease --name early --for 8s plantServer plant");
  await shows(lease, "early has control");
  await take();
  await shows(lease, /Control was refused.*early/);
  await shows(lease, "Nobody has control");
  await take();
  await shows(lease, "This page has control");
  await page.close();
  await until(() => rig.shell(`msgrpc call plantServer msgrpc.leaseHolder '"plant"'`) === "null");
});

test("the statistics show a queue, outcomes and dropped frames", async () => {
  const { rig, page } = await plantPage();
  const stats = region(page, "Statistics");
  rig.shell("msgrpc call plantServer plant.add 1 2; ! msgrpc call plantServer plant.add 1");
  await shows(stats.getByRole("row"), /plant\.add1 InvalidParams, 1 ok.* ms/);
  await shows(stats, "The store is durable, and answers");
  const stranger = await connectAsync(rig.url, { protocolVersion: 5 });
  await stranger.publishAsync("msgrpc/v2/req/plantServer", "noise", { qos: 1 });
  await stranger.endAsync();
  await shows(stats, "Dropped frames: 1 malformed");
  await send(page, "hold", { ms: "60000", "Timeout in seconds": "100" });
  await send(page, "writeSetpoint", { value: "1", "Timeout in seconds": "100" });
  await shows(stats, /2 of \d+ calls in flight, 1 queued/);
});

test("traffic pairs calls with their answers, and flags those without", async () => {
  const rig = await Rig.start();
  const plant = await rig.plant();
  const page = await rig.open(await rig.console());
  await page.getByRole("link", { name: "Traffic" }).click();
  rig.shell("msgrpc call --name hmi plantServer plant.add 20 22; ! msgrpc call plantServer plant.secret");
  await shows(row(page, "plant.add"), /hmi → plantServer.*\[20,22\]result, [\d.]+ ms42/);
  await shows(row(page, "plant.secret"), "Forbidden");

  await plant.kill();
  rig.shell("! msgrpc call --timeout 500ms plantServer plant.readSetpoint");
  await page.getByLabel("Only unanswered").check();
  await until(async () => (await page.locator("tbody tr").count()) === 1);
  await shows(page.locator("tr.unanswered"), /plant\.readSetpoint.*unanswered/);

  await page.getByLabel("Only unanswered").uncheck();
  await rig.plant();
  await press(row(page, "plant.add"), "Copy");
  assert.equal(rig.shell(await page.getByLabel("Command line", { exact: true }).inputValue()), "42.0");
  await press(page.getByRole("dialog"), "Close");
  await rig.broker.kill();
  await shows(page.getByRole("main"), "No traffic is heard");
});
