/** Calls, errors, guards and tickets. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { ClassClient } from "./generated/class_2.js";
import { Stub, shapes } from "./generated/msgrpc/index.js";
import { PlantClient } from "./generated/plant.js";
import {
  BROKER,
  collect,
  connection,
  fails,
  open,
  PROXY,
  plant,
  plantAt,
  rig,
  setting,
  TLS,
} from "./support.js";

test("values arrive unchanged", async () => {
  assert.equal(await plant.add(1, 0.5), 1.5);
  assert.equal(await plant.writeSetpoint(-(2n ** 63n)), -(2n ** 63n));
  assert.equal(await plant.writeSetpoint(5), 5n);
  assert.equal((await plant.blob(300_000)).length, 300_000);
  const lengths = [0, 15, 16, 31, 32, 256, 65_536];
  const value = {
    scalars: [null, true, 2n ** 64n - 1n, 0.1, "é😀", new Date(0), new Date(1), new Date(-1)],
    integers: [1, -1, 200, -200, 2 ** 15, -100, 2 ** 20, -(2 ** 20), 2 ** 40, -(2 ** 40)],
    sized: lengths.map((n) => ["x".repeat(n), new Uint8Array(n), Array(n).fill(1)]),
    wide: Object.fromEntries(Array.from({ length: 16 }, (_, key) => [`$${key}`, key])),
  };
  assert.deepEqual(await plant.echo(value), value);
});

test("many calls share a connection", async () => {
  const numbers = Array.from({ length: 500 }, (_, number) => number);
  assert.deepEqual(await Promise.all(numbers.map((number) => plant.echo(number))), numbers);
});

test("calls in flight are bounded", async () => {
  const calls = Array.from({ length: 4096 }, () => plant.dispense(null, null, { timeoutMs: 0 }));
  await fails(plant.dispense(), "Busy", "did not run", "4096");
  await Promise.allSettled(calls);
  assert.equal(await plant.dispense(), 1n);
});

test("errors say whether the method may have run", async () => {
  await fails(plant.fail("no water"), "Exception", "may have run", "no water");
  await fails(plant.secret(), "Forbidden", "did not run");
  const nobody = new PlantClient(connection, { peer: "nobody" });
  await fails(nobody.dispense(), "TransportError", "did not run", "no peer of that name");
  await fails(plant.sleep(60_000, { timeoutMs: 2000 }), "Timeout", "may have run");
  assert.equal(await (await plantAt(BROKER, { name: "admin" })).secret(), 42);
});

test("a call that cannot be sent costs no other", async () => {
  for (const value of [2n ** 63n, 2 ** 53, 0.5]) {
    await fails(plant.writeSetpoint(value), "InvalidParams", "did not run", "'value'");
  }
  for (const value of ["\ud800", 2n ** 64n, new Map([[1, 2]])]) {
    await fails(plant.echo(value), "InvalidParams", "did not run");
  }
  for (const idempotencyKey of ["", "a\nb", "x".repeat(70_000)]) {
    await fails(plant.dispense(null, null, { idempotencyKey }), "InvalidParams", "did not run");
  }
  await fails(
    new PlantClient(connection, { peer: "a/#" }).dispense(),
    "InvalidParams",
    "did not run",
    "peer name",
  );
  await fails(plant.dispense("x".repeat(1_000_000)), "TransportError", "did not run", "limit of 1000000");
  // @ts-expect-error: a misspelt option
  await assert.rejects(plant.dispense(null, null, { idempotency_key: "k" }), /idempotency_key/);
  assert.equal(await plant.dispense(null, null, { timeoutMs: Number.POSITIVE_INFINITY }), 1n);
});

test("the request states the time that is left", async () => {
  const request = await new ClassClient(connection).untyped(0, { timeoutMs: 100_000 });
  const { "mr-ttl": ttl, expiry } = request as { "mr-ttl": string; expiry: number };
  assert(Number(ttl) > 70_000 && Number(ttl) <= 100_000 && expiry > 70 && expiry <= 100, `${ttl} ${expiry}`);
});

test("a key runs a command once", async () => {
  const starts = [];
  for (const idempotencyKey of "aab") starts.push(await plant.dispense(null, null, { idempotencyKey }));
  assert.deepEqual(starts, [1n, 1n, 2n]);
});

test("a fence holds for a call and for a client", async () => {
  await plant.setOwner("day");
  assert.equal(await plant.dispense(null, null, { fence: "day" }), 1n);
  await fails(new PlantClient(connection, { fence: "night" }).dispense(), "OwnershipChanged", "did not run");
});

test("the contract's version is compared", async () => {
  const method = { name: "readSetpoint", params: [], result: shapes.signed(64) };
  const read = (version: string) =>
    new Stub(connection, "plantServer", "plant", version, {}).call(method, [], {});
  assert.equal(await read("1.9"), 0n);
  await fails(read("2.0"), "IncompatibleVersion", "did not run");
});

test("tickets", async () => {
  const ticket = await plant.export(3);
  assert.deepEqual((await collect(ticket)) satisfies number[], [1, 2, 3]);
  assert.equal((await ticket.result()).rows, 3);
  await fails((await plant.export(0)).result(), "Exception", "may have run", "at least one step");
  await fails(plant.export(1, null, { fence: "nobody" }), "OwnershipChanged", "did not run");
  await fails(
    (await plant.export(1, 60_000, { ticketTimeoutMs: 100 })).result(),
    "Timeout",
    "may have run",
    "ticket",
  );
});

test("closing ends what is in flight", async () => {
  const ticket = await plant.export(1, 60_000);
  await connection.close();
  await fails(ticket.result(), "UnknownOutcome", "may have run");
  await fails(plant.dispense(), "TransportError", "did not run");
});

test("answers that no sound server gives", async () => {
  await fails(rig.echo("an unknown code"), "Jammed", "may have run", "stuck");
  await fails(rig.echo("an unreadable refusal"), "Busy", "did not run");
  await fails(rig.echo("a refusal after a receipt"), "Busy", "may have run");
  for (const order of ["trailing bytes", "lengths that lie", "endless nesting"]) {
    await fails(rig.echo(order), "Exception", "may have run", "could not be read");
  }
  await fails(rig.add(1, 2), "Exception", "may have run", "expected a number");
  assert.equal(await rig.echo("a repeated property"), "second");
  assert.equal(await rig.echo("a ticket before its receipt"), "done");
});

test("only the called peer can answer", async () => {
  assert.equal(await plant.sleep(701), 701n);
});

test("TLS and WebSocket", async () => {
  for (const name of ["MQTTS", "WS", "WSS"]) {
    const remote = await plantAt(setting(`RIG_${name}`), { name, tls: name === "WS" ? undefined : TLS });
    assert.equal(await remote.echo("x".repeat(20_000)), "x".repeat(20_000));
  }
  for (const name of ["RIG_MQTTS", "RIG_WSS"])
    await assert.rejects(open(setting(name)), /SetupError.*certificate/);
});

test("a failure to connect names the cause and not the password", async () => {
  await rig.echo("cut");
  await assert.rejects(
    open(PROXY.replace("//", "//me:hunter2@")),
    /^SetupError: cannot connect(?!.*hunter2)/,
  );
  await assert.rejects(open("http://me:hunter2@127.0.0.1"), /^SetupError: the URL must be(?!.*hunter2)/);
});
