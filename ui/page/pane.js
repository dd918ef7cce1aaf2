// One of the two folders that are browsed side by side.
//
// A place is { peer, path }: an absolute path on this machine if `peer` is empty, else SHARE/PATH.
// A peer's empty path lists its shares, and as a destination means its inbox.
import { listFolder, run } from "./api.js";
import { input } from "./dialog.js";
import { button, html, icon, iconButton, show, span } from "./dom.js";
import { count, escaped, joined, lastName, plain, shown, size, time } from "./format.js";
import { Chooser } from "./list.js";

const ENTRIES_MAX = 500000; // as in ui/folders.h
const FOOTAGE = /\.(mov|mp4|mxf|braw|r3d|mkv|avi|mts|ari|crm)$/i;
const byName = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" }).compare;
const ORDERS = {
  Name: (a, b) => byName(a.path, b.path),
  Size: (a, b) => (a.folder ? 0 : b.size - a.size),
  Modified: (a, b) => b.mtime - a.mtime,
};

export const spelled = ({ peer, path }) => (peer ? `${peer}:${path}` : path);
export const described = (place) =>
  shown(place.peer && !place.path ? `the inbox of ${place.peer}` : spelled(place));
export const within = ({ peer, path }, name) =>
  ({ peer, path: !path || path.endsWith("/") ? path + name : `${path}/${name}` });
const above = ({ peer, path }) => ({ peer, path: path.replace(/\/?[^/]*$/, "") || (peer ? "" : "/") });

const cells = (entry) => [
  icon(entry.folder ? "folder" : entry.type === "link" ? "link" : FOOTAGE.test(entry.path) ? "film" : "file"),
  html("bdi", { class: "name", title: shown(entry.path) }, shown(entry.path)),
  span("size", entry.type === "file" && size(entry.size)),
  span("when", time(entry.mtime)),
  span(entry.folder ? "enter" : "", entry.folder && icon("open")),
];

export class Pane {
  place = { peer: "", path: "/" };
  places = []; // of this machine
  showsHidden = false;
  loaded = false;
  #entries = [];
  #order = { by: "Name", sign: 1 };
  #message = "";
  #failed = false;
  #loading = null;

  // `changed` is called when the place, the listing or the selection has.
  constructor(side, changed) {
    this.side = side;
    this.changed = changed;
    this.list = new Chooser(`${side}-list`, `The ${side} folder`, cells, {
      open: (entry) => entry.folder && this.go(within(this.place, entry.path)),
      leave: () => this.leave(),
      change: () => this.draw(),
    });
    this.where = html("select", { "aria-label": `Machine or place on the ${side}` });
    this.where.onchange = () => this.go(this.parse(this.where.value));
    this.path = input("path", "", { "aria-label": `Path on the ${side}` });
    this.path.addEventListener("keydown", ({ key, isComposing }) => key === "Enter" && !isComposing && this.#goToTyped());
    this.filter = input("filter", "", { type: "search", placeholder: "Filter", "aria-label": `Filter the ${side} folder` });
    this.filter.oninput = () => this.arrange();
    this.headings = html("div", { class: "row headings" });
    this.note = html("div", { class: "note" });
    this.status = html("div", { class: "status", role: "status" });
    this.actions = html("div", { class: "actions" });
    this.element = html("section", { id: side, class: "pane" },
      html("div", { class: "bar" }, this.where, this.filter),
      html("div", { class: "bar" }, iconButton("up", "Enclosing folder", () => this.leave()), this.path,
        iconButton("again", "Refresh", () => this.load())),
      this.headings,
      html("div", { class: "listing" }, this.list.element, this.note),
      html("footer", {}, this.status, this.actions));
  }

  get chosen() {
    return this.list.chosen.map((entry) => within(this.place, entry.path));
  }

  get isLoading() {
    return this.element.ariaBusy === "true";
  }

  // PEER:PATH, an absolute path, or one within the machine that is shown.
  parse(text) {
    const [, peer, path] = /^([^/:]+):\/*(.*)$/s.exec(text) ?? [null, /^[/~]/.test(text) ? "" : this.place.peer, text];
    const full = peer ? path : path.replace(/^~(?=\/|$)/, () => this.places[0]?.path ?? "");
    return { peer, path: full.replace(/(.)\/+$/s, "$1") };
  }

  #goToTyped() {
    const same = this.path.value === plain(spelled(this.place));
    this.go(same ? this.place : this.parse(escaped(this.path.value)));
    this.list.element.focus();
  }

  offer(places, name, peers) {
    this.places = places;
    const option = (value, text) => html("option", { value, "data-key": value }, text);
    const here = (place) => option(place.path, `${name} · ${shown(place.name)}`);
    const distinct = places.filter((place, i) => places.findIndex(({ path }) => path === place.path) === i);
    const root = !places.some(({ path }) => path === "/") && option("/", name);
    show(this.where, html("optgroup", { label: "This machine" }, distinct.map(here), root),
      peers.length > 0 && html("optgroup", { label: "Peers" }, peers.map((peer) => option(`${peer}:`, peer))));
    if (document.activeElement !== this.where) this.#showWhere();
  }

  #showWhere() {
    const { peer, path } = this.place;
    const holders = this.places.map((place) => place.path).filter((top) => `${path}/`.startsWith(`${top}/`));
    this.where.value = peer ? `${peer}:` : holders.sort((a, b) => b.length - a.length)[0] ?? "/";
  }

  async leave() {
    const [name, place] = [lastName(this.place.path), above(this.place)];
    if (!name) return;
    await this.go(place);
    const index = this.list.items.findIndex((entry) => entry.path === name);
    if (this.place === place && index >= 0) this.list.moveTo(index);
  }

  go(place) {
    this.place = place;
    sessionStorage.setItem(this.side, spelled(place));
    this.path.value = plain(spelled(place));
    this.path.scrollLeft = this.path.scrollWidth;
    this.filter.value = "";
    this.#showWhere();
    [this.#entries, this.#message, this.#failed, this.loaded] = [[], "Loading…", false, false];
    this.arrange();
    return this.load();
  }

  async #read(signal) {
    const entries = new Map(); // by name, as a listing that starts over repeats itself
    const take = (line) => {
      if (line.event !== "entry") return;
      if (entries.size === ENTRIES_MAX)
        throw new Error(`the page shows folders of up to ${count(ENTRIES_MAX, "item")}`);
      const { path, type, mtime } = line;
      entries.set(path, { path, type, mtime, size: line.size, folder: type === "folder" || line.opens === true });
    };
    if (!this.place.peer) await listFolder(this.place.path, take, signal);
    else await run("ls", [spelled(this.place)], {}, { take, signal });
    return [...entries.values()];
  }

  async load() {
    this.#loading?.abort();
    const loading = (this.#loading = new AbortController());
    this.element.ariaBusy = "true";
    const outcome = await this.#read(loading.signal).catch((error) => error);
    if (loading.signal.aborted) return;
    loading.abort();
    this.element.ariaBusy = "false";
    this.#failed = outcome instanceof Error;
    this.loaded = !this.#failed;
    [this.#entries, this.#message] = this.#failed ? [[], shown(outcome.warnings?.[0] ?? outcome.message)] : [outcome, ""];
    this.#sort();
  }

  #sort() {
    const { by, sign } = this.#order;
    this.#entries.sort((a, b) => b.folder - a.folder || sign * ORDERS[by](a, b) || ORDERS.Name(a, b));
    this.arrange();
  }

  arrange() {
    const wanted = escaped(this.filter.value).normalize().toLowerCase();
    this.list.set(this.#entries.filter(({ path }) => (this.showsHidden || !path.startsWith(".")) &&
      (!wanted || path.normalize().toLowerCase().includes(wanted))));
    this.draw();
  }

  #heading(by, style) {
    const current = this.#order.by === by;
    const choose = () => {
      this.#order = { by, sign: current ? -this.#order.sign : 1 };
      this.#sort();
    };
    const rises = (this.#order.sign > 0) === (by === "Name");
    return button([by, current && icon(rises ? "up" : "down")], choose, { class: style, "aria-label": `Sort by ${by}` });
  }

  #emptyText() {
    if (this.filter.value) return "Nothing matches.";
    const { peer, path } = this.place;
    return peer && !path ? `${peer} shares no folder with this machine. What you send goes to its inbox.`
      : "This folder is empty.";
  }

  draw() {
    const { items, chosen } = this.list;
    const hidden = this.filter.value ? 0 : this.#entries.length - items.length;
    const bytes = chosen.some((entry) => entry.folder) ? 0 : chosen.reduce((sum, entry) => sum + entry.size, 0);
    show(this.headings, this.#heading("Name", "name"), this.#heading("Size", "size"), this.#heading("Modified", "when"));
    show(this.note, !items.length && span(this.#failed ? "bad" : "", this.#message || this.#emptyText()));
    const all = count(items.length, this.place.peer && !this.place.path ? "share" : "item");
    show(this.status, chosen.length ? joined(`${chosen.length.toLocaleString()} selected`, bytes && size(bytes))
      : this.loaded && joined(all, hidden && `${hidden.toLocaleString()} hidden`));
    this.changed();
  }
}
