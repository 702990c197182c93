/** One call, and the card that says what has become of it. */

import { confirm, showCommandLine } from "./dialogs.js";
import { box, button, element, fill, paragraph, setText } from "./dom.js";
import { parsed, timeOfDay } from "./format.js";
import type { CallRequest, Failure, Report } from "./messages.js";
import { explained, request } from "./socket.js";
import { consoleTime } from "./status.js";

type State = "running" | "succeeded" | "failed" | "not-run" | "unknown";

const TITLES: Record<State, [string, string]> = {
  running: ["… Under way", ""],
  succeeded: ["✓ Succeeded", "good"],
  failed: ["✗ Failed", "bad"],
  "not-run": ["○ Did not run", ""],
  unknown: ["⚠ May have run", "doubt"],
};

const UNDECIDED = {
  none: "The server has no record of it. It may still arrive, or a restart may have lost the record. Cancel it, so that it cannot start.",
  unknown: "The server cannot tell: it stopped meanwhile, or its store is not durable. Look at the machine.",
};

export class Call {
  readonly element = element("article", { className: "call stack", tabIndex: -1 });
  readonly request: CallRequest;
  readonly firstSentAt: number;
  state: State = "running";
  readonly #onChange: () => void;
  readonly #title = element("strong", { role: "status" });
  readonly #detail = element("pre", { className: "scrolls" });
  readonly #bar = element("progress", { hidden: true, ariaLabel: "Progress" });
  readonly #items = element("pre", { className: "scrolls" });
  readonly #actions = box("row");
  #current = new AbortController();
  /** A refusal speaks only for its own attempt. */
  #mayHaveRun = false;

  constructor(call: CallRequest, firstSentAt: number, onChange: () => void) {
    this.request = call;
    this.firstSentAt = firstSentAt;
    this.#onChange = onChange;
    const line = `${call.peer} ${call.path}.${call.method}(${call.arguments.join(", ").slice(0, 300)})`;
    const when = `${timeOfDay(firstSentAt)}${call.key ? `, key ${call.key}` : ""}`;
    const head = box("row", this.#title, element("code", {}, line));
    fill(this.element, head, this.#bar, this.#items, this.#detail, paragraph("faint", when), this.#actions);
  }

  /** Whether it is a command that has not come to a known end. */
  get isOpen(): boolean {
    return Boolean(this.request.key) && (this.state === "running" || this.state === "unknown");
  }

  async send(): Promise<void> {
    this.#show("running", "");
    const call = { ...this.request, sentAtMs: consoleTime() };
    const failure = await request("call", call, (report) => this.#report(report), this.#nextSignal());
    if (failure) this.#fail(failure);
  }

  doubt(why: string): void {
    this.#mayHaveRun = true;
    this.#show("unknown", why);
  }

  #fail(failure: Failure): void {
    const text = explained(failure);
    if (!failure.mayHaveRun && this.#mayHaveRun)
      this.doubt(`This attempt did not run, but an earlier one may have.\n${text}`);
    else if (!failure.mayHaveRun) this.#show("not-run", text);
    else if (failure.isOutcome || !this.request.key) this.#show("failed", text);
    else this.doubt(text);
  }

  #report(report: Report): void {
    switch (report.state) {
      case "running":
        if (this.state !== "running") this.#show("running", "");
        if (report.item) this.#items.append(element("div", {}, report.item));
        if (report.progress) this.#progress(report.progress);
        break;
      case "succeeded":
        this.#show("succeeded", report.value);
        break;
      case "failed":
        this.#show("failed", explained(report.error));
        break;
      case "not-run":
        this.#show("not-run", "It is cancelled, and never will run.");
        break;
      default:
        this.doubt(UNDECIDED[report.state]);
    }
  }

  #progress(json: string): void {
    setText(this.#detail, `Progress: ${json}`);
    const { done, total, percent } = Object(parsed(json)) as Record<string, unknown>;
    const share = typeof percent === "number" ? percent / 100 : Number(done) / Number(total);
    this.#bar.hidden = false;
    if (Number.isFinite(share)) this.#bar.value = share;
  }

  async #ask(op: "outcome" | "cancel", key: string): Promise<void> {
    setText(this.#detail, op === "cancel" ? "Cancelling…" : "Asking…");
    const { peer, json, path, method } = this.request;
    const job = { peer, json, path, method, key, ageMs: Math.max(0, Date.now() - this.firstSentAt) };
    // A call that is under way goes on, and its own answer says more than a job's state does.
    const isUnderWay = this.state === "running" && !this.#mayHaveRun;
    const onReport = (report: Report): void => (isUnderWay ? undefined : this.#report(report));
    const failure = await request(op, job, onReport, isUnderWay ? undefined : this.#nextSignal());
    if (!failure) return;
    const why = `It could not be ${op === "cancel" ? "cancelled" : "asked about"}.\n${explained(failure)}`;
    if (!isUnderWay) this.doubt(why);
    else if (this.state === "running") setText(this.#detail, why);
  }

  async #retry(): Promise<void> {
    const promise = "Under the same key it runs only if the server has no record of it.";
    const limit =
      "A server without a durable store loses its records when it restarts, and would then run it again.";
    if (
      await confirm("Retry under the same key?", "Retry", paragraph("", promise), paragraph("doubt", limit))
    )
      this.send();
  }

  #nextSignal(): AbortSignal {
    this.#current.abort();
    this.#current = new AbortController();
    return this.#current.signal;
  }

  #show(state: State, detail: string): void {
    this.state = state;
    this.element.dataset.state = state;
    setText(this.#title, ...TITLES[state]);
    setText(this.#detail, detail);
    this.#bar.hidden = true;
    const hadFocus = this.#actions.contains(document.activeElement);
    fill(
      this.#actions,
      ...this.#buttons(),
      button("Copy as command line", () => showCommandLine(this.request)),
    );
    if (hadFocus) this.element.focus();
    this.#onChange();
  }

  #buttons(): (HTMLElement | false)[] {
    const { key, takesStream, input } = this.request;
    if (!key) {
      const stop = (): void => {
        this.#current.abort();
        this.#show("failed", "It was stopped from here.");
      };
      return [this.state === "running" && button("Stop", stop)];
    }
    const cancel = button("Cancel", () => this.#ask("cancel", key));
    if (this.state !== "unknown") return [this.state === "running" && cancel];
    const hasItsInput = !takesStream || input !== undefined;
    return [
      button("Ask", () => this.#ask("outcome", key)),
      cancel,
      hasItsInput && button("Retry under the same key", () => this.#retry()),
    ];
  }
}
