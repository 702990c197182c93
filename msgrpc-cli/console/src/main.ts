/** Takes the token, and shows the page that the address names. */

import { callsPage, openCalls } from "./calls.js";
import { box, element, fill } from "./dom.js";
import { peerPage } from "./peer.js";
import { peersPage } from "./peers.js";
import { connect } from "./socket.js";
import { followStatus, identity, notice, showWrongToken } from "./status.js";
import { trafficPage } from "./traffic.js";

const main = element("main");
const links = [
  element("a", { href: "#/peers" }, "Peers"),
  element("a", { href: "#/traffic" }, "Traffic"),
  element("a", { href: "#/calls" }, "Calls", openCalls),
];
let shown = new AbortController();

/** Moves a token from the address to this tab's storage, so that it is in no bookmark or screenshot. */
function takeToken(): boolean {
  const token = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (!token) return false;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", "#/peers");
  return true;
}

function page(signal: AbortSignal): HTMLElement {
  const peer = new URLSearchParams(location.hash.slice("#/peer".length)).get("name");
  if (peer) return peerPage(peer, signal);
  if (location.hash === "#/traffic") return trafficPage(signal);
  if (location.hash === "#/calls") return callsPage();
  return peersPage(signal);
}

function show(): void {
  shown.abort();
  shown = new AbortController();
  fill(main, page(shown.signal));
  for (const link of links) link.ariaCurrent = link.hash === location.hash ? "page" : null;
  main.querySelector("h1")?.focus();
}

function focusFilter(event: KeyboardEvent): void {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  const filter = main.querySelector<HTMLElement>("input[type=search]");
  if (event.key === "/" && !isTyping && filter) {
    event.preventDefault();
    filter.focus();
  }
}

takeToken();
const navigation = element("nav", { className: "row" }, ...links);
fill(
  document.body,
  element("header", {}, box("row", element("strong", {}, "msgrpc"), navigation, identity), notice),
  main,
);
addEventListener("keydown", focusFilter);
addEventListener("hashchange", () => (takeToken() ? location.reload() : show()));
await connect(sessionStorage.getItem("token") ?? "none", showWrongToken);
await followStatus();
show();
