/**
 * Checks that a value has the type that the contract gives it, on its way out or in.
 *
 * A shape returns the value in the form that the wire or the caller wants, and never changes its meaning.
 */

import { inspect } from "node:util";

export type Shape = (value: unknown, sending: boolean) => unknown;

export interface Field {
  readonly name: string;
  readonly shape: Shape;
  readonly presence: "required" | "optional" | "defaulted";
}

/** A value does not fit. The message leads to the part that does not. */
export class Mismatch extends Error {}

export const required = (name: string, shape: Shape): Field => ({ name, shape, presence: "required" });
export const optional = (name: string, shape: Shape): Field => ({ name, shape, presence: "optional" });
/** A field that is `null` where an older server leaves it out. */
export const defaulted = (name: string, shape: Shape): Field => ({ name, shape, presence: "defaulted" });

/** Named shapes, which may refer to each other and to themselves. */
export class Definitions {
  readonly #shapes = new Map<string, Shape>();

  define(name: string, shape: Shape): void {
    this.#shapes.set(name, shape);
  }

  named(name: string): Shape {
    return (value, sending) => (this.#shapes.get(name) ?? nothing)(value, sending);
  }
}

function brief(value: unknown): string {
  return inspect(value, { depth: 0, maxArrayLength: 4, maxStringLength: 40, breakLength: 1000 }).slice(
    0,
    100,
  );
}

export function refuse(expected: string, value: unknown): never {
  throw new Mismatch(`expected ${expected}, found ${brief(value)}`);
}

export function within(place: string | number, shape: Shape, value: unknown, sending: boolean): unknown {
  try {
    return shape(value, sending);
  } catch (cause) {
    if (cause instanceof Mismatch) cause.message = `in ${brief(place)}: ${cause.message}`;
    throw cause;
  }
}

/** A `Map` or a `Set` has no keys of its own, and would travel as an empty object. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

export function fitsTheWire(integer: bigint): boolean {
  return integer >= -(2n ** 63n) && integer < 2n ** 64n;
}

export const anything: Shape = (value) => value;
export const nothing: Shape = (value) => refuse("nothing", value);
export const nil: Shape = (value) => (value === null || value === undefined ? null : refuse("null", value));
export const flag: Shape = (value) => (typeof value === "boolean" ? value : refuse("a boolean", value));
export const text: Shape = (value) => (typeof value === "string" ? value : refuse("a string", value));
export const binary: Shape = (value) => (value instanceof Uint8Array ? value : refuse("a Uint8Array", value));

export const real: Shape = (value) => {
  if (typeof value === "bigint" && fitsTheWire(value) && BigInt(Number(value)) === value)
    return Number(value);
  return typeof value === "number" ? value : refuse("a number", value);
};

export function literal(only: string | number | boolean): Shape {
  return (value) => (value === only ? only : refuse(brief(only), value));
}

export function signed(bits: number): Shape {
  return integer(bits, -(2n ** BigInt(bits - 1)), 2n ** BigInt(bits - 1) - 1n);
}

export function unsigned(bits: number): Shape {
  return integer(bits, 0n, 2n ** BigInt(bits) - 1n);
}

function integer(bits: number, least: bigint, most: bigint): Shape {
  return (value, sending) => {
    const exact = exactInteger(value, sending);
    if (exact === undefined || exact < least || exact > most) {
      refuse(`an exact integer from ${least} to ${most}`, value);
    }
    if (sending && !fitsTheWire(exact)) return exact.toString();
    return bits > 32 ? exact : Number(exact);
  };
}

function exactInteger(value: unknown, sending: boolean): bigint | undefined {
  if (typeof value === "bigint") return value;
  // A caller's number beyond 2 ** 53 may have been rounded already.
  if (typeof value === "number" && (sending ? Number.isSafeInteger(value) : Number.isInteger(value))) {
    return BigInt(value);
  }
  // Beyond 64 bits, integers travel as text.
  const isWide = !sending && typeof value === "string" && /^-?[1-9]\d{18,38}$/.test(value);
  return isWide && !fitsTheWire(BigInt(value)) ? BigInt(value) : undefined;
}

export function sequence(item: Shape): Shape {
  return (value, sending) => {
    if (!Array.isArray(value)) refuse("an array", value);
    return Array.from(value, (part, index) => within(index, item, part, sending));
  };
}

export function row(items: readonly Shape[]): Shape {
  return (value, sending) => {
    if (!Array.isArray(value) || value.length !== items.length) refuse(`an array of ${items.length}`, value);
    return items.map((item, index) => within(index, item, value[index], sending));
  };
}

/** An object. `rest` is the shape of the values under other keys than those of `fields`. */
export function record(fields: readonly Field[], rest: Shape): Shape {
  const names = new Set(fields.map((field) => field.name));
  return (value, sending) => {
    if (!isRecord(value)) refuse("an object", value);
    const others = Object.entries(value)
      .filter(([key, part]) => !names.has(key) && part !== undefined)
      .map(([key, part]): [string, unknown] => [key, within(key, rest, part, sending)]);
    const known: [string, unknown][] = [];
    for (const { name, shape, presence } of fields) {
      if (Object.hasOwn(value, name) && value[name] !== undefined) {
        known.push([name, within(name, shape, value[name], sending)]);
      } else if (presence === "defaulted") {
        known.push([name, null]);
      } else if (presence === "required") {
        throw new Mismatch(`the key ${brief(name)} is missing`);
      }
    }
    // Unlike an assignment, this takes `__proto__` as a key like any other.
    return Object.fromEntries([...known, ...others]);
  };
}

export function either(choices: readonly Shape[]): Shape {
  return (value, sending) => {
    let nearest = "";
    for (const choice of choices) {
      try {
        return choice(value, sending);
      } catch (cause) {
        if (!(cause instanceof Mismatch)) throw cause;
        // The longest complaint tends to be from the choice that came nearest.
        if (cause.message.length > nearest.length) nearest = cause.message;
      }
    }
    throw new Mismatch(`no variant fits; for one, ${nearest}`);
  };
}
