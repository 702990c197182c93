/** The two dialogs: a confirmation, and a call as a command line. */

import { box, button, type Child, element, paragraph, printable, setText } from "./dom.js";
import type { CallLine } from "./messages.js";
import { explained, request } from "./socket.js";

/** Resolves with the value that it was closed with, which Escape leaves empty. */
function show(title: string, contents: (dialog: HTMLDialogElement) => Child[]): Promise<string> {
  const dialog = element("dialog", { ariaLabel: printable(title) });
  dialog.append(box("stack", element("h2", {}, title), ...contents(dialog)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

/** The focus starts on the harmless button, so that a second Enter does nothing. */
export async function confirm(title: string, action: string, ...details: Child[]): Promise<boolean> {
  const answer = await show(title, (dialog) => {
    const back = Object.assign(
      button("Go back", () => dialog.close()),
      { autofocus: true },
    );
    return [
      ...details,
      box(
        "row",
        back,
        button(action, () => dialog.close("yes")),
      ),
    ];
  });
  return answer === "yes";
}

export async function showCommandLine({
  peer,
  json,
  path,
  method,
  key,
  fence,
  timeoutMs,
  takesStream,
  ...call
}: CallLine): Promise<void> {
  const line = element("textarea", { readOnly: true, rows: 5, ariaLabel: "Command line" });
  const remark = paragraph("faint", "");
  const fields = { peer, json, path, method, key, fence, timeoutMs, takesStream, arguments: call.arguments };
  const failure = await request("commandLine", fields, (text) => {
    line.value = text;
  });
  show("As a command line", (dialog) => [
    line,
    remark,
    box(
      "row",
      button("Close", () => dialog.close()),
    ),
  ]);
  if (failure) return setText(remark, explained(failure), "bad");
  line.select();
  try {
    await navigator.clipboard.writeText(line.value);
    setText(remark, "It is on the clipboard.");
  } catch {
    setText(remark, "The browser keeps the clipboard closed, so copy it from here.");
  }
}
