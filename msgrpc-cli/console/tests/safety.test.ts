/** The token, Host and Origin, read-only mode, keys, and strangers' text. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { get, type OutgoingHttpHeaders } from "node:http";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { form, plantPage, query, Rig, region, send, shows } from "./rig.js";

function statusOf(url: string, headers: OutgoingHttpHeaders): Promise<number | undefined> {
  return new Promise((resolve, reject) => {
    const request = get(url, { headers, agent: false }, (response) => resolve(response.resume().statusCode));
    request.on("upgrade", (response, socket) => {
      socket.destroy();
      resolve(response.statusCode);
    });
    request.on("error", reject);
  });
}

/** Makes a request as a page could that ignores its disabled buttons. Gives the code of its failure. */
function bypass(page: Page, request: object): Promise<string | undefined> {
  return page.evaluate((fields) => {
    const socket = new WebSocket(`ws://${location.host}/socket`, ["msgrpc-console", sessionStorage.token]);
    socket.onopen = () => socket.send(JSON.stringify({ ...fields, id: 1 }));
    return new Promise((resolve) => {
      socket.onmessage = ({ data }) => JSON.parse(data).end && resolve(JSON.parse(data).error?.code);
    });
  }, request);
}

test("the socket needs the token, and the console's own Host and Origin", async () => {
  const rig = await Rig.start();
  const console = await rig.console();
  const { origin, hash } = new URL(console.lines[0] ?? "");
  assert.match(origin, /^http:\/\/127\.0\.0\.1:/);
  const handshake = {
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "sec-websocket-protocol": `msgrpc-console, ${hash.replace("#token=", "")}`,
    origin,
  };
  const changes = [
    {},
    { "sec-websocket-protocol": "msgrpc-console, 0123" },
    { origin: "http://127.0.0.1:1" },
    { origin: "null" },
    { host: "rebound.example" },
  ];
  const statuses = await Promise.all(
    changes.map((change) => statusOf(`${origin}/socket`, { ...handshake, ...change })),
  );
  assert.deepEqual(statuses, [101, 401, 403, 403, 403]);
  assert.equal(await statusOf(origin, { host: "rebound.example" }), 403);

  const page = await rig.open(console);
  await shows(page.getByRole("main"), "Peers");
  assert.doesNotMatch(page.url(), /token/);
  await page.goto(`${origin}/#token=wrong`);
  await shows(page.getByRole("alert"), "The token is missing or old");
});

test("a read-only console makes queries, and refuses the rest whatever the page sends", async () => {
  const { rig, page } = await plantPage("--read-only");
  await shows(await query(page, "add", { a: "1", b: "2" }), "Succeeded");
  assert(await (await form(page, "dispense")).getByRole("button", { name: "Send…" }).isDisabled());
  assert(await page.getByRole("button", { name: "Take control…" }).isDisabled());
  const call = {
    op: "call",
    peer: "plantServer",
    path: "plant",
    method: "dispense",
    arguments: [],
    timeoutMs: 900_000,
    sentAtMs: 0,
  };
  const requests = [
    call,
    { ...call, key: "k" },
    { ...call, path: "msgrpc", method: "lease", arguments: ['["plant"]', "9000"] },
    { ...call, op: "cancel", key: "k", ageMs: 0 },
    { ...call, op: "lease", takeOver: false },
  ];
  for (const request of requests) assert.equal(await bypass(page, request), "Forbidden");
  assert.equal(await bypass(page, { ...call, method: "readSetpoint" }), undefined);
  assert.equal(rig.shell(`msgrpc call plantServer plant.runs '"dispense"'`), "0");
});

test("it signs for the page, which never gets a key or a password", async () => {
  const rig = await Rig.start();
  rig.shell("msgrpc keygen plantServer && msgrpc keygen desk --hmac");
  rig.write("password", "open-sesame");
  await rig.plant("--key", "plantServer.key", "--trust", ".");
  const page = await rig.open(
    await rig.console(
      "--key",
      "desk.hmac",
      "--trust",
      ".",
      "--username",
      "desk",
      "--password-file",
      "password",
    ),
  );
  let received = "";
  page.on("websocket", (socket) =>
    socket.on("framereceived", ({ payload }) => {
      received += payload;
    }),
  );
  await page.reload();
  await page.getByRole("link", { name: "plantServer" }).click();
  const card = await send(page, "writeSetpoint", { value: "7" });
  await shows(card, "Succeeded");
  await shows(region(page, "plant.setpoint").locator(".value"), "7");
  await card.getByRole("button", { name: "Copy" }).click();
  assert.equal(
    rig.shell(`cd / && ${await page.getByLabel("Command line", { exact: true }).inputValue()}`),
    "7",
  );
  assert.match(received, /desk\.hmac/);
  for (const secret of ["open-sesame", readFileSync(`${rig.folder}/desk.hmac`, "utf8").trim()])
    assert(!received.includes(secret));
});

test("text from the network stays text", async () => {
  const rig = await Rig.start();
  const markup = '<img src=x onerror="alert(1)">\u202e';
  const shown = '<img src=x onerror="alert(1)">\\u202e';
  const text = { type: "string", description: markup };
  const member = { doc: markup, paramNames: [markup], paramSchemas: [text] };
  const service = {
    name: markup,
    doc: markup,
    methods: [{ ...member, name: markup, semantics: "query" }],
    events: [{ ...member, name: "state", state: true }],
  };
  rig.write("hostile.json", JSON.stringify({ name: markup, namespaces: [service] }));
  rig.write(
    "values.json",
    JSON.stringify({
      [`${markup}.state`]: { value: markup },
      [`${markup}.${markup}`]: { error: { message: markup } },
    }),
  );
  await rig.serve("mock", "hostile.json", "--values", "values.json");
  const page = await rig.open(await rig.console());
  const assertPlain = async (): Promise<void> => {
    assert.equal(await page.locator("img").count(), 0);
    assert.doesNotMatch(await page.locator("body").innerText(), /\u202e/);
  };
  await page.getByRole("link", { name: shown }).click();
  await shows(await query(page, shown), `Exception: ${shown}`);
  await shows(page.locator(".value"), "<img src=x");
  await assertPlain();
  await page.getByRole("link", { name: "Traffic" }).click();
  await shows(page.getByRole("row"), `${shown}.${shown}`);
  await assertPlain();
});
