// A list of any length: only the rows in sight are elements.
import { html, show } from "./dom.js";

const ROW = 34; // pixels, as in page.css
const SPARE = 6;

export class List {
  items = [];
  #rows = html("div", { class: "rows", role: "presentation" });
  #height = html("div", { class: "height", role: "presentation" }, this.#rows);

  constructor(attributes, drawRow) {
    this.drawRow = drawRow;
    this.element = html("div", { class: "list", tabindex: 0, ...attributes }, this.#height);
    this.element.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  get rowsInSight() {
    return Math.max(Math.floor(this.element.clientHeight / ROW), 1);
  }

  set(items) {
    this.items = items;
    this.#height.style.height = `${items.length * ROW}px`;
    this.draw();
  }

  draw() {
    const first = Math.max(Math.floor(this.element.scrollTop / ROW) - SPARE, 0);
    const items = this.items.slice(first, first + this.rowsInSight + 2 * SPARE);
    this.#rows.style.top = `${first * ROW}px`;
    show(this.#rows, items.map((item, i) => this.drawRow(item, first + i)));
  }

  reveal(index) {
    const { scrollTop, clientHeight } = this.element;
    this.element.scrollTop = Math.min(Math.max(scrollTop, (index + 1) * ROW - clientHeight), index * ROW);
    this.draw();
  }
}

const TYPING_MS = 800;

// A list of entries that have a `path`, of which any number can be selected, by mouse, touch or keys.
export class Chooser extends List {
  selected = new Set(); // of paths
  cursor = -1;
  #anchor = 0;
  #typed = { text: "", at: 0 };

  // `handlers` has open(entry), leave() and change().
  constructor(id, label, cells, handlers) {
    super({ id, role: "listbox", "aria-multiselectable": "true", "aria-label": label },
      (entry, i) => html("div", {
        id: `${id}-${i}`, role: "option", class: i === this.cursor ? "row cursor" : "row", "data-index": i,
        "aria-selected": String(this.selected.has(entry.path)),
        "aria-posinset": i + 1, "aria-setsize": this.items.length,
      }, html("span", { class: "tick" }), cells(entry)));
    this.handlers = handlers;
    this.element.addEventListener("keydown", (event) => this.#onKey(event) && event.preventDefault());
    this.element.addEventListener("click", (event) => this.#onClick(event));
  }

  get chosen() {
    return this.selected.size ? this.items.filter((entry) => this.selected.has(entry.path)) : [];
  }

  // What is no longer listed is no longer selected.
  set(items) {
    const at = this.items[this.cursor]?.path;
    this.items = items;
    this.selected = new Set(this.chosen.map((entry) => entry.path));
    this.#point(at === undefined ? -1 : items.findIndex((entry) => entry.path === at));
    this.#anchor = Math.max(this.cursor, 0);
    super.set(items);
  }

  #point(index) {
    this.cursor = index;
    if (index < 0) this.element.removeAttribute("aria-activedescendant");
    else this.element.setAttribute("aria-activedescendant", `${this.element.id}-${index}`);
  }

  #selectRange(a, b) {
    this.selected = new Set(this.items.slice(Math.min(a, b), Math.max(a, b) + 1).map((entry) => entry.path));
  }

  // `how` is "only", "extend", "toggle" or "pass".
  moveTo(index, how = "only") {
    if (!this.items.length) return;
    this.#point(Math.min(Math.max(index, 0), this.items.length - 1));
    const { path } = this.items[this.cursor];
    if (how !== "extend") this.#anchor = this.cursor;
    if (how === "toggle") this.selected.delete(path) || this.selected.add(path);
    else if (how !== "pass") this.#selectRange(this.#anchor, this.cursor);
    this.reveal(this.cursor);
    this.handlers.change();
  }

  #onClick(event) {
    const index = Number(event.target.closest(".row")?.dataset.index);
    if (Number.isNaN(index)) return;
    const ticks = event.target.closest(".tick");
    const arrow = event.target.closest(".enter");
    if (arrow ? event.detail < 2 : event.detail === 2 && !ticks) return this.handlers.open(this.items[index]);
    this.moveTo(index, event.shiftKey ? "extend" : ticks || event.ctrlKey || event.metaKey ? "toggle" : "only");
  }

  #find(letter, now) {
    const text = (now - this.#typed.at < TYPING_MS ? this.#typed.text : "") + letter.toLowerCase();
    this.#typed = { text, at: now };
    const index = this.items.findIndex((entry) => entry.path.toLowerCase().startsWith(text));
    if (index >= 0) this.moveTo(index);
  }

  #onKey({ key, shiftKey, ctrlKey, metaKey, altKey, timeStamp }) {
    const [control, at, page] = [ctrlKey || metaKey, this.cursor, this.rowsInSight];
    const target = {
      ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: Infinity,
    }[key];
    if (altKey) return false;
    if (target !== undefined) this.moveTo(target, shiftKey ? "extend" : control ? "pass" : "only");
    else if (key === " ") this.moveTo(at, "toggle");
    else if (key === "Enter" || key === "ArrowRight") at >= 0 && this.handlers.open(this.items[at]);
    else if (key === "Backspace" || key === "ArrowLeft") this.handlers.leave();
    else if (key === "Escape" || (control && key === "a")) {
      this.selected = new Set(control ? this.items.map((entry) => entry.path) : []);
      this.draw();
      this.handlers.change();
    } else if (key.length === 1 && !control) this.#find(key, timeStamp);
    else return false;
    return true;
  }
}
