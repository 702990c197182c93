/** The list of peers. The console filters it, so its length does not matter here. */

import { box, button, element, heading, labelled, paragraph, setText } from "./dom.js";
import { ago, counts } from "./format.js";
import type { PeerRow } from "./messages.js";
import { follow, renewable } from "./socket.js";
import { status } from "./status.js";
import { Table } from "./table.js";

const PAGE_ROWS = 100;
const STATE_CLASSES: Record<string, string> = { online: "good", offline: "bad", "not answering": "doubt" };

export function peerAddress(name: string): string {
  return `#/peer?${new URLSearchParams({ name })}`;
}

export function peersPage(signal: AbortSignal): HTMLElement {
  const table = new Table<PeerRow>("Peers", [
    {
      title: "Name",
      text: (row) => row.name,
      render: (_, name) => element("a", { href: peerAddress(name) }, name),
    },
    {
      title: "State",
      text: (row) => (status.isUp ? row.state : "unknown"),
      render: (_, state) => element("span", { className: STATE_CLASSES[state] ?? "faint" }, state),
    },
    {
      title: "Last seen",
      text: (row) => (row.ageMs === null ? "not since the console started" : ago(row.ageMs)),
    },
    {
      title: "Replicas",
      text: (row) => row.replicas.map(({ id, ageMs }) => `${id} (${ago(ageMs)})`).join(", "),
    },
  ]);
  const filter = element("input", { type: "search", placeholder: "a name or a state" });
  const summary = paragraph("faint", "");
  const more = button("Show more", () => list(limit + PAGE_ROWS));
  const nextSignal = renewable(signal);
  let limit = PAGE_ROWS;
  let rows: PeerRow[] = [];

  function list(newLimit: number): void {
    limit = newLimit;
    const showRows = (): void => table.show(rows, (row) => row.name);
    follow(
      "peers",
      { filter: filter.value, limit },
      (reply) => {
        rows = reply.rows;
        showRows();
        setText(
          summary,
          `${counts(reply.counts) || "No peer is known"}. Showing ${rows.length} of ${reply.matching}.`,
        );
        more.hidden = rows.length === reply.matching;
      },
      showRows,
      nextSignal(),
    );
  }

  // A replica has no presence, so it may have to be opened by its name.
  function open(event: SubmitEvent): void {
    event.preventDefault();
    if (filter.value.trim()) location.hash = peerAddress(filter.value.trim());
  }

  filter.oninput = () => list(PAGE_ROWS);
  list(PAGE_ROWS);
  const form = element(
    "form",
    { className: "row", onsubmit: open },
    labelled("Filter", filter),
    element("button", {}, "Open by name"),
  );
  return box("stack", heading("Peers"), form, summary, box("card", table.element), box("", more));
}
