/** The calls of this tab. A command whose outcome is open survives a reload, with its key. */

import { Call } from "./call.js";
import { box, element, heading, paragraph, setText } from "./dom.js";
import { parsed } from "./format.js";
import type { CallRequest } from "./messages.js";

export type { Call };

const MOST_ENDED_CALLS = 100;

/** Says how many may have run, wherever the operator is. */
export const openCalls = element("span", { className: "doubt" });

/** The newest first. */
let calls: Call[] = [];

export function startCall(request: CallRequest): Call {
  const call = new Call(request, Date.now(), changed);
  let ended = 0;
  calls = [call, ...calls.filter((earlier) => earlier.isOpen || ++ended <= MOST_ENDED_CALLS)];
  call.send();
  return call;
}

export function callsOf(peer: string, path: string, method: string): Call[] {
  return calls.filter(
    ({ request }) => request.peer === peer && request.path === path && request.method === method,
  );
}

export function callsPage(): HTMLElement {
  const none =
    calls.length === 0 && paragraph("faint", "This tab has made no call. Open a peer to make one.");
  return box("stack", heading("Calls"), none, ...calls.map((call) => call.element));
}

function changed(): void {
  const uncertain = calls.filter((call) => call.state === "unknown").length;
  setText(openCalls, uncertain > 0 ? ` (${uncertain} may have run)` : "");
  const open = calls.filter((call) => call.isOpen);
  const stored = open.map(({ request, firstSentAt }) => ({
    request: { ...request, input: undefined },
    firstSentAt,
  }));
  try {
    sessionStorage.setItem("calls", JSON.stringify(stored));
  } catch {
    // The storage is full. Their cards still show their keys.
  }
}

const stored = parsed(sessionStorage.getItem("calls") ?? "[]") as {
  request: CallRequest;
  firstSentAt: number;
}[];
calls = stored.map(({ request, firstSentAt }) => new Call(request, firstSentAt, changed));
for (const call of calls) call.doubt("The page was loaded again before its outcome was known.");
