/** What the tests share. Each test has a plant that has just started. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Connection, type ConnectOptions, type Events, RpcError } from "./generated/msgrpc/index.js";
import { type AlarmEvent, PlantClient } from "./generated/plant.js";

export const setting = (name: string): string => process.env[name] ?? assert.fail(`${name} is not set`);
export const keyFile = (name: string): string => join(setting("RIG_KEYS"), name);

export const BROKER = setting("MSGRPC_URL");
export const PROXY = setting("RIG_PROXY");
export const TLS = { ca: readFileSync(keyFile("broker.pem")) };
export const PATIENT = { timeoutMs: 30_000 };

export let connection: Connection;
export let plant: PlantClient;
export let rig: PlantClient;
export const warnings: string[] = [];
const opened: Connection[] = [];

beforeEach(async () => {
  warnings.length = 0;
  connection = await open(BROKER, { name: "tester" });
  plant = new PlantClient(connection, PATIENT);
  rig = new PlantClient(connection, { peer: "rig", ...PATIENT });
  for (const order of ["proxy plaintext", "restore", "restart"]) await rig.echo(order);
});

afterEach(() => Promise.all(opened.splice(0).map((it) => it.close())));

export async function open(url: string, options: Partial<ConnectOptions> = {}): Promise<Connection> {
  const made = await Connection.open(url, { name: "hmi", onWarning: (it) => warnings.push(it), ...options });
  opened.push(made);
  return made;
}

export async function plantAt(url: string, options: Partial<ConnectOptions> = {}): Promise<PlantClient> {
  return new PlantClient(await open(url, options), PATIENT);
}

export function fails(
  call: Promise<unknown>,
  code: string,
  effect: "may have run" | "did not run",
  saying = "",
): Promise<void> {
  return assert.rejects(call, (error) => {
    assert(error instanceof RpcError, String(error));
    assert(error.code === code && error.mayHaveRun === (effect === "may have run"), String(error));
    assert(error.message.includes(saying), String(error));
    return true;
  });
}

export async function until(holds: () => unknown): Promise<void> {
  const deadline = performance.now() + PATIENT.timeoutMs;
  while (!(await holds())) {
    assert(performance.now() < deadline, "the condition never held");
    await sleep(20);
  }
}

/** The next updates, with each event as its text. */
export async function take(alarms: Events<AlarmEvent>, count: number): Promise<unknown[]> {
  const updates = [];
  while (updates.length < count) updates.push(await alarms.get(PATIENT.timeoutMs));
  return updates.map((update) => (update?.kind === "event" ? update.data.text : update));
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}
