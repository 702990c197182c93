/** A state's value, a plot of each number in it, and a mark while it is stale. */

import { box, element, paragraph, setText } from "./dom.js";
import { parsed, timeOfDay } from "./format.js";
import type { Update } from "./messages.js";
import { Plot } from "./plot.js";
import { type Source, subscriptionCard } from "./subscription.js";

const MOST_PLOTS = 6;
const REDRAW_MS = 500;

/** Each number with its place in the value, such as `tank.level`. */
function* numbersIn(value: unknown, place = ""): Generator<[string, number]> {
  if (typeof value === "number") yield [place, value];
  if (typeof value !== "object" || value === null) return;
  for (const [key, inner] of Object.entries(value)) yield* numbersIn(inner, place ? `${place}.${key}` : key);
}

export function stateCard(source: Source): HTMLElement {
  const value = element("code", { className: "value scrolls" }, "no value yet");
  const mark = paragraph("doubt", "");
  mark.role = "status";
  const drawings = box("stack");
  const plots = new Map<string, Plot>();

  function take(update: Update): void {
    const isStale = update.kind === "lost";
    if (update.kind !== "value" && !isStale) return;
    shown.classList.toggle("stale", isStale);
    setText(mark, isStale ? `⚠ Stale since ${timeOfDay(update.time)}` : "");
    const numbers = new Map(update.kind === "value" ? numbersIn(parsed(update.json)) : []);
    if (update.kind === "value") setText(value, update.json);
    for (const place of numbers.keys()) {
      if (plots.has(place) || plots.size === MOST_PLOTS) continue;
      const plot = new Plot(place);
      plots.set(place, plot);
      drawings.append(plot.element);
    }
    for (const [place, plot] of plots) plot.add(numbers.get(place));
  }

  const redraw = setInterval(() => {
    for (const plot of plots.values()) plot.draw();
  }, REDRAW_MS);
  source.signal.addEventListener("abort", () => clearInterval(redraw));
  const shown = subscriptionCard(source, (updates) => updates.forEach(take), mark, value, drawings);
  return shown;
}
