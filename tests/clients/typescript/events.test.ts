/** Events, gaps and overflow. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { PlantClient } from "./generated/plant.js";
import { collect, connection, fails, PATIENT, plant, rig, take } from "./support.js";

const missed = (count: number) => ({ kind: "missed", count });

test("one stream can leave and another keep receiving", async () => {
  const [staying, leaving] = [await plant.alarm(), await plant.alarm()];
  await plant.raise("both");
  assert.deepEqual(await take(leaving, 1), ["both"]);
  leaving.close();
  await plant.raise("one");
  assert.deepEqual(await take(staying, 2), ["both", "one"]);
  assert.deepEqual(await collect(leaving), []);
  assert.equal(await staying.get(10), undefined);
});

test("repeats, gaps, unreadable events and epochs", async () => {
  const expected = ["one", missed(2), "four", missed(1), { kind: "newEpoch", epoch: "b" }, "nine"];
  assert.deepEqual(await take(await rig.alarm(), 6), expected);
});

test("a stream that is not read keeps the newest", async () => {
  const flood = await new PlantClient(connection, { peer: "rig", path: "flood", ...PATIENT }).alarm();
  assert.deepEqual(await take(flood, 2), [missed(6), "7"]);
});

test("a refused subscription is an error", async () => {
  await fails(new PlantClient(connection, { path: "elsewhere" }).alarm(), "ClassNotFound", "did not run");
});
