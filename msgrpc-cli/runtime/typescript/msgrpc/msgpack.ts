/** MsgPack without loss: an integer is a `number` where that is exact, and a `bigint` otherwise. */

import { Decoder, ExtData, encode } from "@msgpack/msgpack";
import { fitsTheWire, isRecord, Mismatch, refuse } from "./shapes.js";

const MOST_NESTING = 100;
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export function pack(value: unknown): Uint8Array {
  return encode(
    deeply(value, toWire, (key) => toWire(key) as string),
    { useBigInt64: true },
  );
}

export function unpack(bytes: Uint8Array): unknown {
  checkClaimedLengths(bytes);
  const decoder = new Decoder({
    useBigInt64: true,
    // The decoder refuses the key `__proto__`, so it gets every key with a `$` in front.
    keyDecoder: {
      canBeCached: () => true,
      decode: (source, start, length) => `$${utf8.decode(source.subarray(start, start + length))}`,
    },
  });
  return deeply(decoder.decode(bytes), fromWire, (key) => key.replace(/^\$/, ""));
}

function deeply(
  value: unknown,
  leaf: (value: unknown) => unknown,
  key: (key: string) => string,
  depth = 0,
): unknown {
  if (depth > MOST_NESTING) throw new Mismatch(`it is nested over ${MOST_NESTING} deep`);
  const inner = (part: unknown): unknown => deeply(part, leaf, key, depth + 1);
  if (Array.isArray(value)) return value.map(inner);
  if (!isRecord(value) || value instanceof ExtData) return leaf(value);
  const entries = Object.entries(value).filter(([, part]) => part !== undefined);
  return Object.fromEntries(entries.map(([name, part]) => [key(name), inner(part)]));
}

/** Left alone, the encoder writes integers beyond 32 bits as floats, and wraps a `bigint` beyond 64. */
function toWire(value: unknown): unknown {
  switch (typeof value) {
    case "number":
      return Number.isSafeInteger(value) && Math.abs(value) >= 2 ** 31 ? BigInt(value) : value;
    case "bigint":
      return fitsTheWire(value) ? value : refuse("an integer of at most 64 bits", value);
    case "string":
      return /\p{Surrogate}/u.test(value) ? refuse("text without half a surrogate pair", value) : value;
    case "object": {
      const isKnown = value === null || [Uint8Array, Date, ExtData].some((type) => value instanceof type);
      return isKnown ? value : refuse("an array, a plain object, a Uint8Array or a Date", value);
    }
    default:
      return value;
  }
}

function fromWire(value: unknown): unknown {
  if (value instanceof Uint8Array) return new Uint8Array(value);
  return typeof value === "bigint" && Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** For each marker from 0xc0 to 0xdf: the width of the length that follows, and the bytes besides. */
const LENGTH_WIDTHS = [
  0, 0, 0, 0, 1, 2, 4, 1, 2, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4,
];
const FIXED_BYTES = [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17];

/** The decoder makes room for the length that an array claims, so a small payload could exhaust memory. */
function checkClaimedLengths(bytes: Uint8Array): void {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  let position = 0;
  for (let owed = 1; owed > 0; owed--) {
    if (owed > buffer.length - position) throw new Mismatch("it is shorter than it claims");
    const marker = buffer.readUInt8(position++);
    if (marker < 0x80 || marker >= 0xe0) continue;
    const width = LENGTH_WIDTHS[marker - 0xc0] ?? 0;
    const inMarker = marker >= 0xc0 ? 0 : marker & (marker >= 0xa0 ? 0x1f : 0x0f);
    const length = width ? buffer.readUIntBE(position, width) : inMarker;
    position += width + (FIXED_BYTES[marker - 0xc0] ?? 0);
    if (marker < 0x90 || marker >= 0xde) owed += 2 * length;
    else if (marker < 0xa0 || marker >= 0xdc) owed += length;
    else position += length;
  }
}
