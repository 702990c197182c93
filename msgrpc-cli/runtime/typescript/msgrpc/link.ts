/** The queue of calls, and the loop that keeps a connection for writing them. */

import type { IPublishPacket } from "mqtt";
import type { Address } from "./address.js";
import { messageOf, SetupError, type Warn } from "./errors.js";
import type { Exchange } from "./exchange.js";
import { type Frame, packetSize } from "./frame.js";
import type { Sign } from "./keys.js";
import { Session } from "./session.js";
import { signFrame } from "./signing.js";
import { at, Signal } from "./waiting.js";

const FIRST_WAIT = 100;
const LONGEST_WAIT = 5000;
const GOODBYE = 2000;
/** A broker that takes longer to acknowledge a frame may not have it yet. */
const STALL = 1000;

export interface LinkListener {
  message(packet: IPublishPacket): void;
  reconnected(): void;
  warn: Warn;
}

export class Link {
  readonly #address: Address;
  readonly #sign: Sign | undefined;
  readonly #listener: LinkListener;
  readonly #unacknowledged = new Map<
    number,
    { exchange: Exchange; stopWatching: (() => void) | undefined }
  >();
  readonly #stopped = new Signal();
  #queue = new Set<Exchange>();
  #session: Session | undefined;
  #isFlushDue = false;
  #isStopping = false;

  constructor(address: Address, sign: Sign | undefined, listener: LinkListener) {
    this.#address = address;
    this.#sign = sign;
    this.#listener = listener;
  }

  async start(): Promise<void> {
    const session = await this.#connect(false).catch((cause) => {
      throw new SetupError(
        `cannot connect to the MQTT 5 broker at ${this.#address.label}: ${messageOf(cause)}`,
      );
    });
    void this.#keepConnected(session);
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    this.#stopped.notify();
    await this.#session?.leave(GOODBYE);
  }

  send(exchange: Exchange): void {
    this.#queue.add(exchange);
    this.#flushSoon();
  }

  withdraw(exchange: Exchange): void {
    this.#queue.delete(exchange);
  }

  async #connect(resume: boolean): Promise<Session> {
    const session = new Session(this.#address, resume, {
      ...this.#listener,
      acknowledged: (packetId, refusal) => this.#acknowledged(packetId, refusal),
      writable: () => this.#flushSoon(),
    });
    this.#session = session;
    await session.ready();
    this.#flushSoon();
    return session;
  }

  async #keepConnected(first: Session): Promise<void> {
    let session: Session | undefined = first;
    let complaint: string | undefined;
    for (let wait = FIRST_WAIT; !this.#isStopping; wait = Math.min(2 * wait, LONGEST_WAIT)) {
      const began = performance.now();
      let reason: string | undefined;
      try {
        if (!session) {
          session = await this.#connect(true);
          this.#listener.reconnected();
        }
        reason = await session.ended();
      } catch (cause) {
        reason = messageOf(cause);
      }
      this.#requeue();
      if ((session || reason !== complaint) && !this.#isStopping) {
        this.#listener.warn(`no connection to ${this.#address.label}, and trying again: ${reason}`);
      }
      // Two clients with one name evict each other at once, and must not do so at full speed.
      if (session && performance.now() - began > LONGEST_WAIT) wait = FIRST_WAIT;
      [session, complaint] = [undefined, reason];
      await this.#stopped.until(() => this.#isStopping, (wait * (1 + Math.random())) / 2);
    }
  }

  /** MQTT.js holds a write until the running code yields, so only code that yields at once may write. */
  #flushSoon(): void {
    if (this.#isFlushDue || this.#queue.size === 0) return;
    this.#isFlushDue = true;
    setImmediate(() => {
      this.#isFlushDue = false;
      for (const exchange of this.#queue) {
        if (!this.#session?.hasRoom()) return;
        this.#queue.delete(exchange);
        this.#write(this.#session, exchange);
      }
    });
  }

  /** The time that is left, and so the signature, are settled only here. */
  #write(session: Session, exchange: Exchange): void {
    const now = performance.now();
    const ttl = Math.max(Math.floor(exchange.deadline - now), 0);
    let frame: Frame = { ...exchange.frame, fields: { ...exchange.frame.fields, ttl: String(ttl) } };
    if (this.#sign) frame = signFrame(frame, this.#sign, Date.now());
    if (!exchange.depart()) return;
    const size = packetSize(frame);
    if (size > session.mostBytes) {
      exchange.undelivered(`its ${size} bytes are over the limit of ${session.mostBytes}`);
      return;
    }
    // TCP would deliver a stalled command whenever the network returned. Only a reset takes it back.
    const takeBack = (): void => session.abort("the broker did not acknowledge a command within its time");
    const stopWatching = exchange.request.isQuery
      ? undefined
      : at(Math.max(exchange.deadline, now + STALL), takeBack);
    this.#unacknowledged.set(session.publish(frame, Math.max(Math.ceil(ttl / 1000), 1)), {
      exchange,
      stopWatching,
    });
  }

  #acknowledged(packetId: number, refusal: string | undefined): void {
    const sent = this.#unacknowledged.get(packetId);
    this.#unacknowledged.delete(packetId);
    sent?.stopWatching?.();
    if (refusal) sent?.exchange.undelivered(refusal);
    this.#flushSoon();
  }

  /** A command without a key may have left, so all it can do is wait for its answer. */
  #requeue(): void {
    const repeatable: Exchange[] = [];
    for (const { exchange, stopWatching } of this.#unacknowledged.values()) {
      stopWatching?.();
      if (exchange.request.isQuery || exchange.frame.fields.idem) repeatable.push(exchange);
    }
    this.#unacknowledged.clear();
    this.#queue = new Set([...repeatable, ...this.#queue]);
  }
}
