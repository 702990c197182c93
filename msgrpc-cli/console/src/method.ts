/** A method's form, and the calls that were made with it. */

import { type Call, callsOf, startCall } from "./calls.js";
import { confirm, showCommandLine } from "./dialogs.js";
import { box, button, element, labelled, paragraph } from "./dom.js";
import { type Input, listInput, memberInput } from "./form.js";
import type { Addressee, CallRequest, Member, Method, Service } from "./messages.js";
import { status } from "./status.js";

const MOST_FILE_BYTES = 8 * 1024 * 1024;
const SHOWN_CALLS = 5;

/** What differs from one form to the next. */
interface Parts {
  isCommand: boolean;
  inputs: HTMLElement[];
  read: () => Promise<Omit<CallRequest, "timeoutMs">>;
  earlier: Call[];
}

export function methodForm(
  to: Addressee,
  service: Service,
  method: Method,
  lease: () => string | undefined,
): HTMLElement {
  const params = method.params.map(memberInput);
  const stream = method.streamParam && streamInput(method.streamParam);
  const read = async (): ReturnType<Parts["read"]> => {
    const given = params.map((param) => param.read());
    while (given.length > 0 && given.at(-1) === undefined) given.pop();
    return {
      ...to,
      path: service.path,
      method: method.name,
      version: service.version,
      arguments: given.map((json) => json ?? "null"),
      fence: method.isLeased ? lease() : undefined,
      takesStream: stream !== null,
      input: await stream?.read(),
    };
  };
  const inputs = [...params, ...(stream ? [stream] : [])].map((input) => input.element);
  const earlier = callsOf(to.peer, service.path, method.name);
  const kind = element("span", { className: "faint" }, method.isCommand ? " command" : " query");
  const summary = element("summary", {}, element("strong", {}, method.name), kind);
  const contents = [
    element("code", {}, method.signature),
    paragraph("doc", method.doc),
    form({ isCommand: method.isCommand, inputs, read, earlier }),
  ];
  return element(
    "details",
    { className: "method", open: earlier.some((call) => call.isOpen) },
    summary,
    box("stack method-body", ...contents),
  );
}

/** For a peer that does not describe itself. Nothing says that the method is harmless. */
export function formByName(to: Addressee): HTMLElement {
  const member = element("input", {
    required: true,
    pattern: String.raw`.+\.[^.]+`,
    placeholder: "path.method",
  });
  const given = listInput("arguments", { kind: "json", type: "JSON" });
  const read = async (): ReturnType<Parts["read"]> => {
    const dot = member.value.lastIndexOf(".");
    return {
      ...to,
      path: member.value.slice(0, dot),
      method: member.value.slice(dot + 1),
      version: null,
      arguments: given.read(),
    };
  };
  return form({ isCommand: true, inputs: [labelled("Method", member), given.element], read, earlier: [] });
}

function form({ isCommand, inputs, read, earlier }: Parts): HTMLElement {
  const timeout = element("input", {
    type: "number",
    required: true,
    min: "0.1",
    max: "3600",
    step: "any",
    value: "10",
  });
  const fence = element("input", { autocomplete: "off" });
  const options = element(
    "details",
    {},
    element("summary", { className: "faint" }, "Options"),
    box("stack", labelled("Timeout in seconds", timeout), labelled("Fence", fence)),
  );
  const calls = box("stack", ...earlier.slice(0, SHOWN_CALLS).map((call) => call.element));

  async function made(): Promise<CallRequest> {
    const request = await read();
    const timeoutMs = Math.round(timeout.valueAsNumber * 1000);
    return {
      ...request,
      timeoutMs,
      fence: fence.value || request.fence,
      key: isCommand ? newKey() : undefined,
    };
  }

  async function submit(event: SubmitEvent): Promise<void> {
    event.preventDefault();
    const request = await made();
    const { peer, path, method } = request;
    const line = element(
      "code",
      { className: "scrolls" },
      `${path}.${method}(${request.arguments.join(", ")})`,
    );
    const hasOpenCall = callsOf(peer, path, method).some((call) => call.isOpen);
    const warning =
      hasOpenCall &&
      paragraph(
        "doubt",
        "An earlier call of this method is running, or may have run. This one is a further command.",
      );
    if (isCommand && !(await confirm(`Send a command to ${peer}?`, "Send", line, warning))) return;
    calls.prepend(startCall(request).element);
    calls.children[SHOWN_CALLS]?.remove();
  }

  const isForbidden = isCommand && status.readOnly;
  const send = element("button", { disabled: isForbidden }, isCommand ? "Send…" : "Call");
  const copy = button(
    "Copy as command line",
    async () => whole.reportValidity() && showCommandLine(await made()),
  );
  const buttons = box(
    "row",
    send,
    copy,
    isForbidden && element("span", { className: "faint" }, "The console is read-only."),
  );
  const whole = element("form", { className: "stack", onsubmit: submit }, ...inputs, options, buttons);
  timeout.oninvalid = () => {
    options.open = true;
  };
  return box("stack", whole, calls);
}

function streamInput({ name, field }: Member): Input<Promise<CallRequest["input"]>> {
  if (field.kind !== "bytes") {
    const items = listInput(name, field);
    return { element: items.element, read: async () => ({ items: items.read() }) };
  }
  const input = element("input", { type: "file", required: true });
  input.onchange = () => {
    const isTooLarge = (input.files?.[0]?.size ?? 0) > MOST_FILE_BYTES;
    input.setCustomValidity(isTooLarge ? "A file over 8 MiB needs `msgrpc call --input`." : "");
  };
  return {
    element: labelled(name, input),
    read: async () => ({ bytes: await base64(input.files?.[0] ?? new Blob()) }),
  };
}

function base64(file: Blob): Promise<string> {
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([file]));
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
  });
}

/** `randomUUID` is missing from a page that is served without TLS beyond loopback. */
function newKey(): string {
  const words = crypto.getRandomValues(new Uint32Array(3));
  return `console-${[...words].map((word) => word.toString(16).padStart(8, "0")).join("")}`;
}
