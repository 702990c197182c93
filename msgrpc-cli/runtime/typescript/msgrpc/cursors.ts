/** Where a subscriber stands in each epoch's count, and what it is told when the count breaks. */

const MOST_EPOCHS = 64;

export type Notice =
  /** This many events were emitted, and will not be delivered. */
  | { readonly kind: "missed"; readonly count: number }
  /** The server has restarted, or another replica speaks. Nobody can say what was missed. */
  | { readonly kind: "newEpoch"; readonly epoch: string };

interface Cursor {
  readonly seq: number;
  /** The count was only reported, so events up to it may still be on their way. */
  readonly isBaseline: boolean;
}

export class Cursors {
  readonly #byEpoch = new Map<string, Cursor>();

  isEmpty(): boolean {
    return this.#byEpoch.size === 0;
  }

  isRepeat(epoch: string, seq: number): boolean {
    const cursor = this.#byEpoch.get(epoch);
    return cursor !== undefined && !cursor.isBaseline && seq <= cursor.seq;
  }

  /** An event has arrived, and is not a repeat. */
  event(epoch: string, seq: number): Notice | undefined {
    const notice = this.report(epoch, seq - 1);
    this.#byEpoch.set(epoch, { seq, isBaseline: false });
    return notice;
  }

  /** The server has counted to `seq`. */
  report(epoch: string, seq: number): Notice | undefined {
    const isFirst = this.isEmpty();
    const cursor = this.#byEpoch.get(epoch);
    // Replicas emit side by side, each under its own epoch. The one longest unheard is first.
    this.#byEpoch.delete(epoch);
    this.#byEpoch.set(epoch, cursor ?? { seq, isBaseline: true });
    if (this.#byEpoch.size > MOST_EPOCHS) this.#byEpoch.delete(this.#byEpoch.keys().next().value ?? "");
    if (!cursor) return isFirst ? undefined : { kind: "newEpoch", epoch };
    if (seq <= cursor.seq) return undefined;
    this.#byEpoch.set(epoch, { seq, isBaseline: false });
    return { kind: "missed", count: seq - cursor.seq };
  }
}
