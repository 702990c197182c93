/** An event's latest emissions, with the gaps among them. */

import { box, element } from "./dom.js";
import { timeOfDay } from "./format.js";
import type { Update } from "./messages.js";
import { type Source, subscriptionCard } from "./subscription.js";

const SHOWN_UPDATES = 100;

function described(update: Update): HTMLElement {
  const gap = (text: string): HTMLElement => element("span", { className: "doubt" }, text);
  switch (update.kind) {
    case "value":
      return element("code", {}, update.json);
    case "missed":
      return gap(`Gap: ${update.count} missed`);
    case "newEpoch":
      return gap("Gap: the count has started again, so any number may be missing");
    case "lost":
      return gap("Lost: nothing is heard from here on");
    case "restored":
      return element("span", { className: "good" }, "Heard again");
    case "hidden":
      return element("span", { className: "faint" }, `${update.count} more came too fast to be shown`);
  }
}

export function eventsCard(source: Source): HTMLElement {
  const list = element("div", { className: "scrolls", role: "log", ariaLive: "off", tabIndex: 0 });
  const show = (updates: Update[]): void => {
    for (const update of updates) {
      list.prepend(
        box("row", element("span", { className: "faint" }, timeOfDay(update.time)), described(update)),
      );
      list.children[SHOWN_UPDATES]?.remove();
    }
  };
  return subscriptionCard(source, show, list);
}
