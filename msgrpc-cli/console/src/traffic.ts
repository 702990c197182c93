/** The calls on the broker, each beside its answer. */

import { showCommandLine } from "./dialogs.js";
import { box, button, checkbox, element, heading, labelled, paragraph, setText } from "./dom.js";
import { latency, timeOfDay } from "./format.js";
import type { Operations, TrafficRow } from "./messages.js";
import { follow, renewable } from "./socket.js";
import { Table } from "./table.js";

const ROWS = 100;
const GOOD = ["result", "resolved"];
const NEUTRAL = ["waiting", "event", "ticket", "progress", "not heard", "StaleClock"];

function statusClass({ status }: TrafficRow): string {
  if (GOOD.includes(status)) return "good";
  if (NEUTRAL.includes(status)) return "faint";
  return status === "unanswered" || status.startsWith("late") ? "doubt" : "bad";
}

function trafficTable(): Table<TrafficRow> {
  const code = (_: TrafficRow, text: string): HTMLElement => element("code", {}, text);
  const signature = (row: TrafficRow): string =>
    row.signature && row.signature !== "valid" ? ` (signature ${row.signature})` : "";
  return new Table("Traffic", [
    { title: "Time", width: "7.5rem", text: (row) => timeOfDay(row.time) },
    { title: "From, to", text: (row) => `${row.from} → ${row.to}${signature(row)}` },
    { title: "What", text: (row) => row.member },
    { title: "Arguments", text: (row) => row.payload, render: code },
    {
      title: "Status",
      text: (row) => (row.elapsedMs === null ? row.status : `${row.status}, ${latency(row.elapsedMs)}`),
      render: (row, text) => element("span", { className: statusClass(row) }, text),
    },
    { title: "Answer", text: (row) => row.answer ?? "", render: code },
    {
      title: "Shell",
      width: "5.5rem",
      text: (row) => (row.call ? "Copy" : ""),
      render: ({ call }, label) => call && button(label, () => showCommandLine(call)),
    },
  ]);
}

export function trafficPage(signal: AbortSignal): HTMLElement {
  const table = trafficTable();
  const filter = element("input", { type: "search", placeholder: "a peer, a method or a status" });
  const onlyUnanswered = element("input");
  const withBuiltIn = element("input");
  const paused = element("input");
  const summary = paragraph("faint", "");
  const outage = box("notice");
  const nextSignal = renewable(signal);

  function show(reply: Operations["traffic"][1]): void {
    const skipped = reply.skipped > 0 ? `, ${reply.skipped} skipped` : "";
    const silence = reply.frames === 0 ? ". If there are some, the broker's access rules hide them" : "";
    setText(summary, `${reply.frames} frames${skipped}, ${reply.unanswered} unanswered calls${silence}`);
    setText(outage, reply.outage === null ? "" : `No traffic is heard: ${reply.outage}`);
    if (paused.checked) return;
    table.show(
      reply.rows,
      (row) => row.id,
      (row) => (row.status === "unanswered" ? "unanswered" : ""),
    );
  }

  function list(): void {
    paused.checked = false;
    const selection = {
      filter: filter.value,
      limit: ROWS,
      onlyUnanswered: onlyUnanswered.checked,
      withBuiltIn: withBuiltIn.checked,
    };
    follow("traffic", selection, show, () => {}, nextSignal());
  }

  for (const input of [filter, onlyUnanswered, withBuiltIn]) input.oninput = list;
  // A row must not scroll away from under the keyboard.
  table.element.addEventListener("focusin", () => {
    paused.checked = true;
  });
  list();
  const controls = [
    labelled("Filter", filter),
    checkbox("Only unanswered", onlyUnanswered),
    checkbox("Built-in calls", withBuiltIn),
    checkbox("Pause", paused),
  ];
  return box(
    "stack",
    heading("Traffic"),
    box("row", ...controls),
    summary,
    outage,
    box("card", table.element),
  );
}
