/** A table whose rows change in place, so that the focus and a selection stay where they are. */

import { type Child, element, fill } from "./dom.js";

export interface Column<Row> {
  title: string;
  width?: string;
  /** The cell is made again only when this changes. */
  text: (row: Row) => string;
  render?: (row: Row, text: string) => Child;
}

interface Shown {
  line: HTMLTableRowElement;
  texts: string[];
}

export class Table<Row> {
  readonly element: HTMLTableElement;
  readonly #body = element("tbody");
  readonly #columns: Column<Row>[];
  #shown = new Map<unknown, Shown>();

  constructor(label: string, columns: Column<Row>[]) {
    this.#columns = columns;
    const titles = columns.map(({ title, width = "" }) => {
      const cell = element("th", { scope: "col" }, title);
      cell.style.width = width;
      return cell;
    });
    this.element = element(
      "table",
      { ariaLabel: label },
      element("thead", {}, element("tr", {}, ...titles)),
      this.#body,
    );
  }

  show(rows: Row[], keyOf: (row: Row) => unknown, classOf: (row: Row) => string = () => ""): void {
    const earlier = this.#shown;
    this.#shown = new Map();
    for (const row of rows) {
      const shown = earlier.get(keyOf(row)) ?? this.#newLine();
      earlier.delete(keyOf(row));
      this.#shown.set(keyOf(row), shown);
      shown.line.className = classOf(row);
      this.#update(shown, row);
    }
    for (const { line } of earlier.values()) line.remove();
    let next = this.#body.firstChild;
    for (const { line } of this.#shown.values()) {
      if (line === next) next = line.nextSibling;
      else this.#body.insertBefore(line, next);
    }
  }

  #newLine(): Shown {
    const line = element("tr");
    for (const { title } of this.#columns) line.insertCell().dataset.label = title;
    return { line, texts: [] };
  }

  #update({ line, texts }: Shown, row: Row): void {
    for (const [index, column] of this.#columns.entries()) {
      const text = column.text(row);
      const cell = line.cells[index];
      if (cell && text !== texts[index])
        fill(cell, text !== "" && (column.render ? column.render(row, text) : text));
      texts[index] = text;
    }
  }
}
