/** Key files: PEM for Ed25519, and the bare secret in `NAME.hmac`. */

import {
  createHmac,
  createPrivateKey,
  createPublicKey,
  type KeyObject,
  sign,
  timingSafeEqual,
  verify,
} from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { extname, join, parse } from "node:path";
import { messageOf, SetupError } from "./errors.js";

export type Sign = (signed: Uint8Array) => Buffer;
export type Verify = (signature: Uint8Array, signed: Uint8Array) => boolean;

const PRIME = 2n ** 255n - 19n;
const ORDER_8 = 0x05fc536d880238b13933c6d305acdfd5f098eff289f4c345b027b2c28f95e826n;
/** The y coordinates of small order. Under such a public key, anybody can sign. */
const WEAK_POINTS = [0n, 1n, PRIME - 1n, ORDER_8, PRIME - ORDER_8];

export async function readSigningKey(path: string): Promise<Sign> {
  if (isSecret(path)) return hmacSigner(path);
  const key = await readPem(path, "PRIVATE KEY", createPrivateKey, "openssl genpkey -algorithm ed25519");
  return (signed) => sign(null, signed, key);
}

/** Every `<peer>.pub` and `<peer>.hmac` in the folder. */
export async function readTrustedKeys(folder: string): Promise<Map<string, Verify>> {
  const files = await readdir(folder).catch((cause) => {
    throw new SetupError(`cannot read the folder of trusted keys: ${messageOf(cause)}`);
  });
  const keys = new Map<string, Verify>();
  for (const file of files.filter((file) => /.\.(pub|hmac)$/i.test(file))) {
    const peer = parse(file).name;
    if (keys.has(peer)) throw new SetupError(`${folder} holds two keys for ${peer}: remove one`);
    keys.set(peer, await readTrustedKey(join(folder, file)));
  }
  return keys;
}

async function readTrustedKey(path: string): Promise<Verify> {
  if (isSecret(path)) {
    const digest = await hmacSigner(path);
    return (signature, signed) => signature.length === 32 && timingSafeEqual(signature, digest(signed));
  }
  const key = await readPem(path, "PUBLIC KEY", createPublicKey, "openssl pkey -pubout");
  const point = key.export({ type: "spki", format: "der" }).subarray(-32).reverse().toString("hex");
  if (WEAK_POINTS.includes((BigInt(`0x${point}`) % 2n ** 255n) % PRIME)) {
    throw new SetupError(`cannot use the key file ${path}: the key is weak; generate a new pair`);
  }
  return (signature, signed) => verify(null, signed, key, signature);
}

function isSecret(path: string): boolean {
  return extname(path).toLowerCase() === ".hmac";
}

async function hmacSigner(path: string): Promise<Sign> {
  const secret = Buffer.from((await contentOf(path)).toString("latin1").replace(/\r?\n$/, ""), "latin1");
  if (secret.length === 0) {
    throw new SetupError(`the HMAC secret in ${path} is empty: make one with \`openssl rand -hex 32\``);
  }
  return (signed) => createHmac("sha256", secret).update(signed).digest();
}

async function readPem(
  path: string,
  label: string,
  create: (pem: string) => KeyObject,
  maker: string,
): Promise<KeyObject> {
  // This takes off a byte order mark too.
  const pem = (await contentOf(path)).toString().trim();
  try {
    if (!pem.includes(`-----BEGIN ${label}-----`))
      throw new Error(`it holds no unencrypted ${label} in UTF-8 PEM`);
    const key = create(pem);
    if (key.asymmetricKeyType !== "ed25519") throw new Error("it is not Ed25519");
    return key;
  } catch (cause) {
    const advice = `use a file as \`${maker}\` writes, or an HMAC secret in a file named NAME.hmac`;
    throw new SetupError(`cannot use the key file ${path}: ${messageOf(cause)}; ${advice}`);
  }
}

function contentOf(path: string): Promise<Buffer> {
  return readFile(path).catch((cause) => {
    throw new SetupError(`cannot read the key file: ${messageOf(cause)}`);
  });
}
