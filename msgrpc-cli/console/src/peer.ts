/** The page of one peer: its methods on one side, and what is live on the other. */

import { box, card, element, fill, heading, paragraph, setText } from "./dom.js";
import { eventsCard } from "./events.js";
import { latency } from "./format.js";
import { Lease } from "./lease.js";
import type { Addressee, Monitored, Service } from "./messages.js";
import { formByName, methodForm } from "./method.js";
import { explained, follow, renewable } from "./socket.js";
import { stateCard } from "./state.js";
import { statsCard } from "./stats.js";

/** Further events and states are subscribed to only when the operator asks. */
const WATCHED_AT_FIRST = 8;

export function peerPage(peer: string, signal: AbortSignal): HTMLElement {
  const health = element("span", { className: "faint" }, "asking…");
  const trouble = box("notice");
  const methods = box("stack");
  const live = box("stack");
  const stats = statsCard();
  const nextSignal = renewable(signal);

  function monitor(json: boolean): void {
    const show = (reply: Monitored): void => {
      setText(
        health,
        reply.answers ? `answers in ${latency(reply.millis)}` : "does not answer",
        reply.answers ? "good" : "bad",
      );
      const advice = `\`msgrpc doctor\` looks for the cause.`;
      setText(trouble, reply.answers || !reply.error ? "" : `${explained(reply.error)}. ${advice}`);
      stats.show(reply);
    };
    const lost = (): void => {
      setText(health, "unknown", "faint");
      stats.show({ answers: false, millis: 0, stats: null, error: null });
    };
    follow("monitor", { peer, json }, show, lost, nextSignal());
  }

  function showContract(to: Addressee, services: Service[]): void {
    fill(methods, services.length === 0 && paragraph("faint", "It exposes no service."));
    let watched = 0;
    for (const service of services) {
      const lease = service.methods.some((method) => method.isLeased)
        ? new Lease(to, service.path, signal)
        : undefined;
      methods.append(serviceCard(to, service, lease));
      const statesFirst = [...service.events].sort((a, b) => Number(b.isState) - Number(a.isState));
      for (const event of statesFirst) {
        const source = {
          ...to,
          path: service.path,
          event,
          signal,
          startsWatched: ++watched <= WATCHED_AT_FIRST,
        };
        live.append(event.isState ? stateCard(source) : eventsCard(source));
      }
      if (lease) live.append(lease.element);
    }
  }

  const noContract = paragraph("doubt", "");
  const byName = card("Call by name", noContract, formByName({ peer, json: false }));
  monitor(false);
  follow(
    "describe",
    { peer },
    ({ json, services }) => {
      if (json) monitor(true);
      showContract({ peer, json }, services);
    },
    (failure) => {
      setText(noContract, `There is no contract. ${explained(failure)}`);
      if (!byName.isConnected) methods.append(byName);
    },
    signal,
  );
  return box(
    "stack",
    box("row", heading(peer), health),
    trouble,
    box("columns", methods, box("stack", live, stats.element)),
  );
}

function serviceCard(to: Addressee, service: Service, lease: Lease | undefined): HTMLElement {
  const forms = service.methods.map((method) => methodForm(to, service, method, () => lease?.generation));
  const types =
    service.types !== "" &&
    element(
      "details",
      { className: "method" },
      element("summary", {}, "Types"),
      element("pre", {}, service.types),
    );
  const title = service.version === null ? service.path : `${service.path} ${service.version}`;
  return card(title, paragraph("doc", service.doc), ...forms, types);
}
