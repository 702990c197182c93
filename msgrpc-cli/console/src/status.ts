/** The state of the console itself, which is shown on every page. */

import { box, element, setText } from "./dom.js";
import { follow } from "./socket.js";

export const identity = element("span", { className: "faint" });
export const notice = box("notice");
notice.role = "alert";

export const status = { readOnly: true, isUp: false };
let hasWrongToken = false;
let clockOffsetMs: number | undefined;

/** The console's clock, which this never overestimates. Before the first reading it gives the console's start. */
export function consoleTime(): number {
  return clockOffsetMs === undefined ? 0 : Math.floor(performance.now() + clockOffsetMs);
}

/** Resolves once it is known whether the console is read-only. */
export function followStatus(): Promise<void> {
  return new Promise((resolve) => {
    follow(
      "status",
      {},
      ({ name, url, clockMs, readOnly, isUp, lastLoss }) => {
        clockOffsetMs = clockMs - performance.now();
        Object.assign(status, { readOnly, isUp });
        setText(identity, `${name} on ${url}${readOnly ? ", read-only" : ""}`);
        setText(
          notice,
          isUp ? "" : `The console is not connected to ${url}, so nothing here is current: ${lastLoss}`,
        );
        resolve();
      },
      () => {
        status.isUp = false;
        clockOffsetMs = undefined;
        if (!hasWrongToken)
          setText(notice, "The console does not answer, so nothing here is current. Trying again.");
      },
    );
  });
}

export function showWrongToken(): void {
  hasWrongToken = true;
  setText(notice, "The token is missing or old. Open the address that `msgrpc console` has printed.");
}
