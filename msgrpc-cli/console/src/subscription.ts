/** What the cards of an event and of a state share. */

import { card, checkbox, element, paragraph, setText } from "./dom.js";
import type { Addressee, ServiceEvent, Update } from "./messages.js";
import { explained, follow, renewable } from "./socket.js";

export interface Source extends Addressee {
  path: string;
  event: ServiceEvent;
  startsWatched: boolean;
  signal: AbortSignal;
}

/** `onUpdates` hears `lost` whenever nothing is being watched, for whatever reason. */
export function subscriptionCard(
  source: Source,
  onUpdates: (updates: Update[]) => void,
  ...contents: HTMLElement[]
): HTMLElement {
  const { peer, json, path, event } = source;
  const isWatched = element("input", { checked: source.startsWatched, onchange: watch });
  const trouble = paragraph("doubt", "");
  const nextSignal = renewable(source.signal);
  let state: "new" | "watching" | "interrupted" = "new";

  function interrupt(why: string): void {
    setText(trouble, why);
    if (state !== "watching") return;
    state = "interrupted";
    onUpdates([{ kind: "lost", time: Date.now() }]);
  }

  function take(updates: Update[]): void {
    setText(trouble, "");
    // A new subscription knows nothing of what the last one has missed.
    if (state === "interrupted") onUpdates([{ kind: "newEpoch", time: Date.now() }]);
    state = "watching";
    onUpdates(updates);
  }

  function watch(): void {
    const signal = nextSignal();
    if (isWatched.checked)
      follow(
        "watch",
        { peer, json, path, event: event.name },
        take,
        (failure) => interrupt(explained(failure)),
        signal,
      );
    else interrupt("");
  }

  watch();
  const about = element(
    "div",
    { className: "row" },
    element("code", { className: "faint" }, event.signature),
    checkbox("Watch", isWatched),
  );
  return card(`${path}.${event.name}`, about, paragraph("doc", event.doc), trouble, ...contents);
}
