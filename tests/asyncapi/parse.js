// Parses each document that is named, and then copies of the first with one fault each.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { DiagnosticSeverity, Parser } from "@asyncapi/parser";

/**
 * @param {string} text
 * @returns {Promise<{operations: number | undefined, complaints: string[]}>}
 */
async function parse(text) {
  const { document, diagnostics } = await new Parser().parse(text);
  const complaints = diagnostics
    .filter(({ severity }) => severity <= DiagnosticSeverity.Warning)
    .map(({ path, message }) => `${path.join("/")}: ${message}`);
  return { operations: document?.operations().length, complaints };
}

const files = process.argv.slice(2);
for (const file of files) {
  const text = readFileSync(file, "utf8");
  const { operations, complaints } = await parse(text);
  assert.deepEqual(complaints, []);
  assert.equal(operations, Object.keys(JSON.parse(text).operations).length);
  console.log(`accepted ${basename(file)}, with ${operations} operations`);
}

/** @type {[fault: string, sound: string, broken: string][]} */
const faults = [
  ["an unknown action", '"action": "receive"', '"action": "listen"'],
  ["an MQTT binding out of range", '"qos": 1', '"qos": 3'],
  ["a reference to nowhere", '"#/components/schemas/', '"#/components/schemas/x'],
  ["a payload that is no schema", '"type": "array"', '"type": "list"'],
];
for (const [fault, sound, broken] of faults) {
  const { operations, complaints } = await parse(readFileSync(files[0], "utf8").replace(sound, broken));
  assert.equal(operations, undefined, `the parser took ${fault}`);
  console.log(`refused ${fault}: ${complaints[0]}`);
}
