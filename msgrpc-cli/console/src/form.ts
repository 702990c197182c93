/** Inputs for a value of a type. They give JSON as text, so that a large integer keeps every digit. */

import { box, button, checkbox, element, fill, labelled, paragraph } from "./dom.js";
import { parsed } from "./format.js";
import type { Field, Member } from "./messages.js";

export interface Input<Value = string> {
  element: HTMLElement;
  read: () => Value;
}

const INTEGER = String.raw`\s*-?(0|[1-9]\d*)\s*`;
const NUMBER = String.raw`\s*-?(0|[1-9]\d*)(\.\d+)?([eE][+\-]?\d+)?\s*`;
const HEX = String.raw`\s*([\da-fA-F]{2}\s*)*`;

/** Nothing is filled in beforehand: a value that moves a machine is the operator's own. */
export function fieldInput(name: string, field: Field): Input {
  switch (field.kind) {
    case "literal":
      return { element: box(""), read: () => field.json };
    case "boolean":
      return choiceInput(
        name,
        ["true", "false"].map((json) => ({ label: json, field: { kind: "literal", json } })),
      );
    case "number": {
      const title = field.isInteger ? "A whole number" : "A number, with a point for decimals";
      const input = element("input", { required: true, pattern: field.isInteger ? INTEGER : NUMBER, title });
      return lineInput(name, field.type, input, (text) => text.trim());
    }
    case "text":
      return lineInput(name, field.type, element("input"), JSON.stringify);
    case "bytes":
      return lineInput(
        name,
        "bytes in hexadecimal",
        element("input", { pattern: HEX, title: "Two digits a byte" }),
        bytesAsJson,
      );
    case "json":
      return jsonInput(name, field.type);
    case "list": {
      const list = listInput(name, field.item);
      return { element: list.element, read: () => `[${list.read().join(",")}]` };
    }
    case "tuple": {
      const items = field.items.map((item, index) => fieldInput(`${name} ${index + 1}`, item));
      return { element: group(name, items), read: () => `[${items.map((item) => item.read()).join(",")}]` };
    }
    case "object":
      return objectInput(name, field.members);
    case "choice":
      return choiceInput(name, field.options);
  }
}

/** It reads as `undefined` if it is optional and left out. */
export function memberInput({ name, isOptional, doc, field }: Member): Input<string | undefined> {
  const input = fieldInput(name, field);
  const described = box("stack", input.element, doc !== null && paragraph("faint doc", doc));
  if (!isOptional) return { element: described, read: input.read };
  // What is not in the form is not validated either.
  const slot = box("stack");
  const isGiven = element("input", { onchange: () => fill(slot, isGiven.checked && described) });
  return {
    element: box("stack", checkbox(`Give ${name}`, isGiven), slot),
    read: () => (isGiven.checked ? input.read() : undefined),
  };
}

export function listInput(name: string, item: Field): Input<string[]> {
  const items = new Set<Input>();
  const rows = box("stack");
  const add = button(`Add to ${name}`, () => {
    const input = fieldInput(`${name} item`, item);
    const remove = button("Remove", () => {
      items.delete(input);
      row.remove();
      add.focus();
    });
    const row = box("row", input.element, remove);
    items.add(input);
    rows.append(row);
    row.querySelector<HTMLElement>("input, select, textarea")?.focus();
  });
  return {
    element: group(name, [{ element: rows }, { element: box("", add) }]),
    read: () => [...items].map((input) => input.read()),
  };
}

export function jsonInput(name: string, type: string): Input {
  const input = element("textarea", { required: true, rows: 2, placeholder: type, spellcheck: false });
  input.oninput = () =>
    input.setCustomValidity(parsed(input.value) === undefined ? "This is not one JSON value." : "");
  return { element: labelled(name, input), read: () => input.value.trim() };
}

function lineInput(
  name: string,
  type: string,
  input: HTMLInputElement,
  asJson: (text: string) => string,
): Input {
  Object.assign(input, { placeholder: type, autocomplete: "off", spellcheck: false });
  return { element: labelled(name, input), read: () => asJson(input.value) };
}

function bytesAsJson(hex: string): string {
  return JSON.stringify((hex.match(/[\da-f]{2}/gi) ?? []).map((byte) => Number.parseInt(byte, 16)));
}

function objectInput(name: string, members: Member[]): Input {
  const inputs = members.map((member) => ({ key: JSON.stringify(member.name), ...memberInput(member) }));
  const entries = (): string[] =>
    inputs.filter(({ read }) => read() !== undefined).map(({ key, read }) => `${key}:${read()}`);
  return { element: group(name, inputs), read: () => `{${entries().join(",")}}` };
}

function choiceInput(name: string, options: { label: string; field: Field }[]): Input {
  const choices = options.map(({ label }, index) => element("option", { value: String(index) }, label));
  const select = element(
    "select",
    { required: true },
    element("option", { value: "" }, "Choose"),
    ...choices,
  );
  const slot = box("stack");
  let chosen: Input | undefined;
  select.onchange = () => {
    const option = options[select.selectedIndex - 1];
    chosen = option && fieldInput(`${name}: ${option.label}`, option.field);
    fill(slot, chosen?.element);
  };
  return { element: box("stack", labelled(name, select), slot), read: () => chosen?.read() ?? "null" };
}

function group(name: string, inputs: { element: HTMLElement }[]): HTMLElement {
  return element(
    "fieldset",
    { className: "stack" },
    element("legend", {}, name),
    ...inputs.map((input) => input.element),
  );
}
