/** Where the broker is, and who we are there. */

import type { ConnectionOptions } from "node:tls";
import { SetupError } from "./errors.js";
import { badName, isMqttText, isName } from "./frame.js";

const PORTS = new Map([
  ["mqtt:", 1883],
  ["mqtts:", 8883],
  ["ws:", 80],
  ["wss:", 443],
]);

export class Address {
  readonly name: string;
  readonly host: string;
  readonly port: number;
  /** The URL without its credentials. */
  readonly label: string;
  readonly websocketUrl: string | undefined;
  readonly tls: ConnectionOptions | undefined;
  readonly #credentials: { username?: string; password?: string } = {};
  readonly #prefix: string;

  constructor(url: string, name: string, prefix: string, tls?: ConnectionOptions) {
    // No message repeats the URL, which may hold a password.
    const parts = URL.canParse(url) ? new URL(url) : undefined;
    const usualPort = PORTS.get(parts?.protocol ?? "");
    if (!parts || !usualPort) {
      throw new SetupError("the URL must be mqtt://HOST[:PORT], or the same with mqtts, ws or wss");
    }
    if (!parts.hostname || parts.search || parts.hash) {
      throw new SetupError("the URL needs a host and takes no options; percent-encode any credentials");
    }
    const isSecure = ["mqtts:", "wss:"].includes(parts.protocol);
    if (tls && !isSecure)
      throw new SetupError("there are TLS settings, but the URL is plaintext: use mqtts or wss");
    if (!isName(name)) throw new SetupError(badName(name));
    if (!/^[^$+#][^+#]*$/.test(prefix) || prefix.endsWith("/") || !isMqttText(prefix)) {
      throw new SetupError(`${JSON.stringify(prefix)} cannot start a topic: write it like msgrpc/v2`);
    }
    try {
      if (parts.username) this.#credentials.username = decodeURIComponent(parts.username);
      if (parts.password) this.#credentials.password = decodeURIComponent(parts.password);
    } catch {
      throw new SetupError("the credentials in the URL are not percent-encoded: write % as %25");
    }
    this.name = name;
    this.host = parts.hostname.replace(/^\[|\]$/g, "");
    this.port = Number(parts.port) || usualPort;
    this.label = `${parts.protocol}//${parts.host}`;
    this.websocketUrl = parts.protocol.startsWith("ws") ? this.label + parts.pathname : undefined;
    this.tls = isSecure ? (tls ?? {}) : undefined;
    this.#prefix = prefix;
  }

  credentials(): { username?: string; password?: string } {
    return this.#credentials;
  }

  /** A peer's topic, by default our own. */
  topic(channel: "req" | "rsp" | "evt" | "presence", peer = this.name): string {
    return `${this.#prefix}/${channel}/${peer}`;
  }
}
