/** The only way by which text reaches the page. It is never read as markup. */

export type Child = Node | string | false | null | undefined;

/** Controls other than line breaks and tabs, and whatever could reorder a line. */
const UNPRINTABLE = /[^\P{Cc}\n\t]|[\p{Bidi_Control}\u2028\u2029]/gu;

export function printable(text: string): string {
  return text.replace(
    UNPRINTABLE,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  fill(made, ...children);
  return made;
}

export function fill(parent: Element, ...children: Child[]): void {
  const shown = children.filter((child) => child !== false && child !== null && child !== undefined);
  parent.replaceChildren(...shown.map((child) => (typeof child === "string" ? printable(child) : child)));
}

/** Leaves an unchanged text alone, so that it stays selected, and is not read out again. */
export function setText(parent: Element, text: string, className = parent.className): void {
  if (parent.textContent !== printable(text)) fill(parent, text);
  parent.className = className;
}

export function box(className: string, ...children: Child[]): HTMLDivElement {
  return element("div", { className }, ...children);
}

export function paragraph(className: string, text: Child): HTMLParagraphElement {
  return element("p", { className }, text);
}

export function button(label: string, onclick: () => unknown): HTMLButtonElement {
  return element("button", { type: "button", onclick }, label);
}

export function labelled(label: string, input: HTMLElement): HTMLLabelElement {
  return element("label", { className: "row" }, label, input);
}

export function checkbox(label: string, input: HTMLInputElement): HTMLLabelElement {
  input.type = "checkbox";
  return element("label", {}, input, ` ${label}`);
}

export function heading(text: string): HTMLHeadingElement {
  return element("h1", { tabIndex: -1 }, text);
}

export function card(title: string, ...children: Child[]): HTMLElement {
  return element(
    "section",
    { className: "card stack", ariaLabel: printable(title) },
    element("h2", {}, title),
    ...children,
  );
}
