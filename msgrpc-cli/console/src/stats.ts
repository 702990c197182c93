/** A server's statistics. Each replica has its own, and they answer in turn. */

import { box, card, element, paragraph, setText } from "./dom.js";
import { counts, duration, latency } from "./format.js";
import type { Monitored, Stats } from "./messages.js";
import { explained } from "./socket.js";
import { Table } from "./table.js";

const MOST_REPLICAS = 16;

interface View {
  element: HTMLElement;
  show: (stats: Stats) => void;
}

export function statsCard(): { element: HTMLElement; show: (reply: Monitored) => void } {
  const remark = paragraph("doubt", "");
  const shown = card("Statistics", remark);
  const views = new Map<string, View>();

  function showStats(stats: Stats): void {
    const replica = stats.replica ?? "";
    const view = views.get(replica) ?? statsView(replica);
    views.delete(replica);
    views.set(replica, view);
    view.show(stats);
    if (!view.element.isConnected) shown.append(view.element);
    for (const [oldest, { element }] of [...views].slice(0, -MOST_REPLICAS)) {
      element.remove();
      views.delete(oldest);
    }
  }

  function show({ answers, stats, error }: Monitored): void {
    shown.classList.toggle("stale", !answers && views.size > 0);
    if (!answers) setText(remark, views.size > 0 ? "⚠ These figures are stale." : "");
    else setText(remark, error ? `There are none. ${explained(error)}` : "");
    try {
      if (stats) showStats(stats);
    } catch {
      setText(remark, "They are not in the form that the protocol gives.");
    }
  }

  return { element: shown, show };
}

function statsView(replica: string): View {
  const load = paragraph("", "");
  const store = paragraph("", "");
  const dropped = paragraph("", "");
  const table = new Table<Stats["methods"][number]>("Methods", [
    { title: "Method", width: "32%", text: (row) => `${row.path}.${row.method}` },
    { title: "Outcomes", width: "26%", text: (row) => counts(row.outcomes) },
    { title: "p50", text: (row) => latency(row.latency.p50) },
    { title: "p99", text: (row) => latency(row.latency.p99) },
    { title: "Max", text: (row) => latency(row.latency.max) },
  ]);
  const title = replica !== "" && element("h3", {}, `Replica ${replica}`);
  return {
    element: box("stack", title, load, store, dropped, table.element),
    show(stats: Stats): void {
      const draining = stats.draining ? ", shutting down" : "";
      setText(
        load,
        `Up for ${duration(stats.uptime)}${draining}. ${stats.inFlight.calls} of ${stats.limit.calls} calls in flight, ${stats.queued} queued.`,
      );
      const { durable, reachable } = stats.store;
      setText(
        store,
        `The store ${durable ? "is durable" : "is in memory"}, and ${reachable ? "answers" : "does not answer"}.`,
        reachable ? "" : "bad",
      );
      setText(
        dropped,
        `Dropped frames: ${counts(stats.dropped) || "none"}. Subscriptions and unknown methods: ${counts(stats.other) || "none"}.`,
      );
      table.show(
        stats.methods.filter((row) => row.path !== "msgrpc"),
        (row) => `${row.path}.${row.method}`,
      );
    },
  };
}
