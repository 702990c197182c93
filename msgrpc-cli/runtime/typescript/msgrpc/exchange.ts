/** One call: how many copies have left, and what has come back. */

import { Dropped, neverLeft, REFUSALS, RpcError } from "./errors.js";
import type { Fields, Frame } from "./frame.js";
import { type FailureType, read, readError } from "./payload.js";
import { Mismatch, type Shape } from "./shapes.js";
import { at, Signal } from "./waiting.js";

export const STREAM_ITEMS = 1024;
export const STREAM_BYTES = 32 * 1024 * 1024;

export interface Request {
  readonly peer: string;
  readonly fields: Fields;
  readonly payload: Uint8Array;
  readonly isQuery: boolean;
  readonly timeoutMs: number;
  readonly ticketTimeoutMs: number;
}

/** Work that the server has accepted. Dropping it does not cancel the work. */
export interface Ticket<R, P> {
  /** Progress, until the work ends. Reports that cannot be read are skipped, since the outcome matters more. */
  [Symbol.asyncIterator](): AsyncIterator<P>;
  /** Waits for the outcome, until the ticket's timeout. */
  result(): Promise<R>;
}

/** Once it has an outcome, nothing is sent or accepted. */
export class Exchange {
  readonly request: Request;
  readonly frame: Frame;
  /** By when the method must have started. */
  readonly deadline: number;
  readonly #onEnd: (exchange: Exchange) => void;
  readonly #changed = new Signal();
  readonly #progress: Frame[] = [];
  #progressBytes = 0;
  #copies = 0;
  #hasTicket = false;
  #outcome: Frame | RpcError | undefined;
  #cancelTimer: () => void;

  constructor(request: Request, frame: Frame, onEnd: (exchange: Exchange) => void) {
    this.request = request;
    this.frame = frame;
    this.deadline = performance.now() + request.timeoutMs;
    this.#onEnd = onEnd;
    this.#cancelTimer = at(this.deadline, () => this.#timeOut());
  }

  /** Whether a copy may be written now. If so, it counts as having left. */
  depart(): boolean {
    if (this.#hasTicket) return false;
    // The timer is late whenever the event loop has been busy.
    if (performance.now() >= this.deadline) this.#timeOut();
    if (this.#outcome) return false;
    this.#copies++;
    return true;
  }

  /** The last copy is known to have reached nobody. An earlier one may still be answered. */
  undelivered(reason: string): void {
    if (--this.#copies === 0 && !this.#hasTicket) {
      this.#end(neverLeft(`the call to ${this.request.peer} was not delivered: ${reason}`));
    }
  }

  answered(frame: Frame): void {
    const { kind, outcome = "", deferred } = frame.fields;
    const isTicket = kind === "ticket";
    if (isTicket && !["progress", "resolved", "rejected"].includes(outcome))
      throw new Dropped("its outcome is unknown");
    const isReceipt = kind === "result" && deferred === "1";
    if ((isTicket || isReceipt) && !this.#hasTicket) {
      // The wait is our own: a receipt's `expiresAt` is by another clock.
      this.#hasTicket = true;
      this.#cancelTimer();
      this.#cancelTimer = at(performance.now() + this.request.ticketTimeoutMs, () => this.#timeOut());
    }
    if (isTicket && outcome === "progress") {
      this.#progress.push(frame);
      this.#progressBytes += frame.payload.length;
      while (this.#progress.length > STREAM_ITEMS || this.#progressBytes > STREAM_BYTES) this.#takeProgress();
    } else if (!isReceipt) {
      this.#end(frame);
    }
    this.#changed.notify();
  }

  giveUp(code: string, unsent: string, unanswered: string): void {
    this.#end(this.#copies > 0 || this.#hasTicket ? new RpcError(code, unanswered, true) : neverLeft(unsent));
  }

  /** Rejects if a refusal comes instead of a receipt. */
  async ticket<R, P>(result: Shape, progress: Shape, failure?: FailureType): Promise<Ticket<R, P>> {
    await this.#changed.until(() => this.#hasTicket || this.#outcome !== undefined);
    if (!this.#hasTicket) await this.result(result, failure);
    return {
      [Symbol.asyncIterator]: () => this.#reports(progress),
      result: () => this.result(result, failure),
    };
  }

  async result<R>(shape: Shape, failure?: FailureType): Promise<R> {
    await this.#changed.until(() => this.#outcome !== undefined);
    const frame = this.#outcome;
    if (!frame || frame instanceof RpcError) throw frame;
    const { kind, outcome, code = "Exception" } = frame.fields;
    if (kind === "error") {
      // A refusal speaks only for the copy that it answers.
      throw readError(frame, code, !REFUSALS.has(code) || this.#copies > 1 || this.#hasTicket, failure);
    }
    if (kind === "ticket" && outcome === "rejected") throw readError(frame, "Exception", true, failure);
    const answer = read(frame, shape);
    if (answer instanceof Mismatch) {
      throw new RpcError(
        "Exception",
        `the answer from ${this.request.peer} could not be read: ${answer.message}`,
        true,
      );
    }
    return answer.value as R;
  }

  async *#reports<P>(shape: Shape): AsyncGenerator<P> {
    while (this.#progress.length > 0 || !this.#outcome) {
      await this.#changed.until(() => this.#progress.length > 0 || this.#outcome !== undefined);
      const frame = this.#takeProgress();
      const report = frame && read(frame, shape);
      if (report && !(report instanceof Mismatch)) yield report.value as P;
    }
  }

  #takeProgress(): Frame | undefined {
    this.#progressBytes -= this.#progress[0]?.payload.length ?? 0;
    return this.#progress.shift();
  }

  #timeOut(): void {
    const { peer } = this.request;
    const unanswered = `${peer} did not ${this.#hasTicket ? "end the ticket" : "answer"} in time`;
    this.giveUp("Timeout", `the call to ${peer} ran out of time waiting for the broker`, unanswered);
  }

  #end(outcome: Frame | RpcError): void {
    if (this.#outcome) return;
    this.#outcome = outcome;
    this.#cancelTimer();
    this.#onEnd(this);
    this.#changed.notify();
  }
}
