/** Who has control of a service, and this page's own lease on it. */

import { confirm } from "./dialogs.js";
import { box, button, card, paragraph, setText } from "./dom.js";
import { duration } from "./format.js";
import type { Addressee } from "./messages.js";
import { explained, follow, renewable, request } from "./socket.js";
import { status } from "./status.js";

export class Lease {
  readonly element: HTMLElement;
  /** While this page holds the lease. */
  generation: string | undefined;
  readonly #service: Addressee & { path: string };
  readonly #nextSignal: () => AbortSignal;
  readonly #own = paragraph("", "");
  readonly #take = button("Take control…", () => this.#hold(false));
  readonly #takeOver = button("Take over…", () => this.#hold(true));
  readonly #release = button("Release", () => this.#nextSignal());

  constructor(to: Addressee, path: string, signal: AbortSignal) {
    this.#service = { ...to, path };
    this.#nextSignal = renewable(signal);
    this.#own.role = "status";
    const holder = paragraph("", "");
    follow(
      "holder",
      this.#service,
      (held) =>
        setText(
          holder,
          held ? `${held.name} has control for ${duration(held.remainingMs)} more.` : "Nobody has control.",
          "",
        ),
      (failure) => setText(holder, `The holder is unknown. ${explained(failure)}`, "doubt"),
      signal,
    );
    this.#setHeld(false);
    this.element = card(
      `Lease of ${path}`,
      holder,
      this.#own,
      box("row", this.#take, this.#takeOver, this.#release),
    );
  }

  async #hold(takeOver: boolean): Promise<void> {
    const { peer, path } = this.#service;
    const effect = takeOver
      ? "Whoever has it loses it, and their running jobs are told to stop."
      : "Others' leased methods are then refused.";
    const terms = paragraph("", `${effect} It is released when you leave this page.`);
    if (
      !(await confirm(`Take control of ${path} at ${peer}?`, takeOver ? "Take over" : "Take control", terms))
    )
      return;
    this.#setHeld(true);
    this.#release.focus();
    setText(this.#own, "Asking…", "faint");
    const granted = (generation: string): void => {
      this.generation = generation;
      setText(this.#own, "This page has control.", "good");
    };
    const failure = await request("lease", { ...this.#service, takeOver }, granted, this.#nextSignal());
    const verb = this.generation === undefined ? "was refused" : "is lost";
    setText(this.#own, failure ? `Control ${verb}. ${explained(failure)}` : "", "bad");
    this.generation = undefined;
    this.#setHeld(false);
  }

  #setHeld(isHeld: boolean): void {
    this.#take.disabled = this.#takeOver.disabled = isHeld || status.readOnly;
    this.#release.disabled = !isHeld;
  }
}
