/** One number over the last minutes, as steps: a state keeps its value until it changes. */

import { box, paragraph, setText } from "./dom.js";
import { duration } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";
const LONGEST_MS = 5 * 60 * 1000;
const SHORTEST_MS = 10 * 1000;
const MOST_POINTS = 3000;

export class Plot {
  readonly element: HTMLElement;
  readonly #name: string;
  readonly #line = document.createElementNS(SVG, "path");
  readonly #caption = paragraph("faint", "");
  /** A point without a value begins a gap. */
  #points: { time: number; value: number | undefined }[] = [];

  constructor(name: string) {
    this.#name = name;
    const drawing = document.createElementNS(SVG, "svg");
    const attributes = {
      class: "plot",
      viewBox: "0 -5 100 110",
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": "Plot",
    };
    for (const [attribute, text] of Object.entries(attributes)) drawing.setAttribute(attribute, text);
    drawing.append(this.#line);
    this.element = box("", drawing, this.#caption);
  }

  add(value: number | undefined): void {
    this.#points.push({ time: performance.now(), value });
    if (this.#points.length > MOST_POINTS) this.#points.shift();
  }

  draw(): void {
    const now = performance.now();
    this.#points = this.#points.filter((_, index, all) => (all[index + 1]?.time ?? now) > now - LONGEST_MS);
    const values = this.#points.flatMap(({ value }) => value ?? []);
    const low = Math.min(...values);
    const high = Math.max(...values);
    const span = Math.min(LONGEST_MS, Math.max(SHORTEST_MS, now - (this.#points[0]?.time ?? now)));
    const x = (time: number): string => Math.max(0, 100 - (100 * (now - time)) / span).toFixed(2);
    const y = (value: number): string =>
      (high === low ? 50 : (100 * (high - value)) / (high - low)).toFixed(2);
    const steps = this.#points.map(({ time, value }, index, all) => {
      if (value === undefined) return "";
      const start = all[index - 1]?.value === undefined ? `M${x(time)} ${y(value)}` : `V${y(value)}`;
      return `${start}H${x(all[index + 1]?.time ?? now)}`;
    });
    this.#line.setAttribute("d", steps.join(""));
    const range = values.length === 0 ? "no value" : `${low} to ${high}`;
    setText(this.#caption, `${this.#name ? `${this.#name}: ` : ""}${range} in the last ${duration(span)}`);
  }
}
