// The dialogs that start a job: send, get, mirror and offload. The node keeps each job, so it goes
// on when the page is closed.
import { run } from "./api.js";
import { area, check, choice, dialog, field, input, notice } from "./dialog.js";
import { button, html, icon, show, span } from "./dom.js";
import { count, joined, lastName, shown, size } from "./format.js";
import { List } from "./list.js";
import { described, spelled, within } from "./pane.js";

const COPIES_MAX = 8;
const PLAN_MAX = 500000; // changes that are listed; all are counted
const CHANGES = { remove: "Remove", update: "Replace", move: "Move", copy: "Copy" };
const IF_DIFFERENT = [
  ["", "Leave it, and tell me"],
  ["keep-both", "Keep both"],
  ["update", "Replace it unless it is newer; lost if no trash keeps it"],
  ["overwrite", "Replace it; lost if no trash keeps it"],
];

export const verbFor = (from, to) => (to.peer ? "Send" : from.peer ? "Get" : "Copy");
const subject = (sources) =>
  sources.length === 1 ? shown(lastName(sources[0].path)) : count(sources.length, "item");

const copy = (sources, to, options, how) =>
  run(sources[0].peer && !to.peer ? "get" : "send", [...sources, to].map(spelled), options, how);

const ends = (from, to) => html("div", { class: "ends" },
  html("div", {}, html("small", {}, "From"), html("bdi", {}, from)), icon("right"),
  html("div", {}, html("small", {}, "To"), html("bdi", {}, to)));

const leaveOut = () => area("Leave out", "exclude", { rows: 2, placeholder: "*.tmp", hint: "One pattern a line." });
const readBack = () => check("Read each file back from the destination's disk", "verify");
const moreOptions = (...fields) => html("details", {}, html("summary", {}, "More options"), fields);

export function askToCopy(sources, from, to) {
  const verb = verbFor(from, to);
  dialog({
    title: `${verb} ${subject(sources)}`, verb,
    body: [
      ends(shown(spelled(from)), described(to)),
      choice("If another file has the same name", "different", IF_DIFFERENT, ""),
      moreOptions(leaveOut(), field("Speed limit", "limit", { placeholder: "none", hint: "Bytes a second, such as 50M." }),
        readBack()),
    ],
    submit: (fields) => copy(sources, to, {
      detach: true, [fields.text("different")]: fields.has("different"), verify: fields.has("verify"),
      exclude: fields.lines("exclude"), limit: fields.text("limit"),
    }),
  });
}

const drawChange = (change) => html("div", { class: "row change", role: "listitem" },
  span(`verb ${change.action}`, CHANGES[change.action]),
  html("bdi", { class: "name", title: shown(change.path) },
    change.from && `${shown(change.from)} → `, shown(change.path), change.type === "folder" && "/"),
  span("when", shown(change.reason ?? "")),
  span("size", change.type === "file" && size(change.size)));

// What a dry run would change, with what it would take away first.
class Plan {
  kinds = new Map(Object.keys(CHANGES).map((action) => [action, { changes: [], count: 0, bytes: 0 }]));
  listed = 0;

  add(change) {
    const kind = this.kinds.get(change.action);
    kind.count++;
    kind.bytes += change.type === "file" ? change.size : 0;
    if (this.listed++ < PLAN_MAX) kind.changes.push(change);
  }

  get changes() {
    return [...this.kinds.values()].flatMap((kind) => kind.changes);
  }

  get totals() {
    return [...this.kinds].map(([action, kind]) => html("div", { class: kind.count ? `total ${action}` : "total" },
      html("strong", {}, kind.count.toLocaleString()),
      html("small", {}, joined(`to ${CHANGES[action].toLowerCase()}`, kind.bytes && size(kind.bytes)))));
  }
}

// Shows a mirror's dry run. `start` gets its options, and can be reached only while the dry run of
// exactly those is on show. With `exclude`, they are fixed.
export function previewMirror({ title, verb, from, to, dryRun, start, exclude }) {
  const list = new List({ role: "list", "aria-label": "What the mirror would change" }, drawChange);
  const [totals, verdict] = [html("div", { class: "totals" }), html("div", { role: "status" })];
  const force = check("Allow that", "force", { hint: "What goes is still kept in the destination's trash." });
  const patterns = leaveOut();
  let [approved, trial] = [null, null];
  force.hidden = true;
  const box = dialog({
    title, verb, wide: true, danger: true,
    body: [ends(from, to), totals, list.element, verdict, force, !exclude && moreOptions(patterns, readBack())],
    submit: (fields) => !!approved && start({ ...approved, verify: fields.has("verify") }),
  });
  const withdraw = () => {
    trial?.abort();
    approved = null;
    box.confirm.disabled = true;
  };
  async function tryOut() {
    withdraw();
    const { signal } = (trial = new AbortController());
    const options = { mirror: true, force: box.fields.has("force"), exclude: exclude ?? box.fields.lines("exclude") };
    let plan = new Plan();
    const take = (line) => {
      if (line.event === "restart") plan = new Plan();
      if (line.event === "plan") plan.add(line);
      if (line.event === "progress") show(totals, plan.totals);
    };
    show(totals, plan.totals);
    show(verdict, notice("", "Comparing the two sides. Nothing is changed yet."));
    const outcome = await dryRun({ ...options, "dry-run": true }, { take, signal }).catch((error) => error);
    if (signal.aborted) return;
    show(totals, plan.totals);
    list.element.hidden = !plan.listed;
    list.set(plan.changes);
    if (outcome instanceof Error) {
      const { errors = [], cause } = outcome.result ?? {};
      const path = errors.at(-1)?.path;
      if (cause === "refused" && !exclude) force.hidden = false;
      return show(verdict, notice("bad", path && `${shown(path)}: `, shown(outcome.message)));
    }
    show(verdict, notice("", plan.listed
      ? "This is a dry run. What the mirror replaces or removes goes to the destination's trash."
      : "The copy is already equal to its source."));
    approved = options;
    box.confirm.disabled = false;
  }
  patterns.addEventListener("input", withdraw);
  patterns.addEventListener("focusout", () => trial.signal.aborted && !box.signal.aborted && tryOut());
  force.addEventListener("change", tryOut);
  box.signal.addEventListener("abort", withdraw);
  tryOut();
}

export function askToMirror(sources, from, to) {
  const [only] = sources.length === 1 ? sources : [];
  previewMirror({
    title: `Mirror ${subject(sources)}`, verb: "Mirror",
    from: shown(spelled(only ?? from)), to: described(only ? within(to, lastName(only.path)) : to),
    dryRun: (options, how) => copy(sources, to, options, how),
    start: (options) => copy(sources, to, { ...options, detach: true }),
  });
}

// `known` has places to suggest, as they are typed.
export function askToOffload(sources, to, known) {
  const destination = (value, attributes) => input("to", value,
    { list: "known-places", "aria-label": "Destination", placeholder: "/Volumes/RAID/day1 or nas:shoots", ...attributes });
  const destinations = html("div", { class: "field" }, span("", "Copies"),
    destination(spelled(to), { required: true }), destination("", { autofocus: true }));
  const add = button("Add a copy", () => {
    destinations.appendChild(destination("")).focus();
    add.hidden = destinations.querySelectorAll("input").length >= COPIES_MAX;
  }, { class: "add" });
  const hashes = ["xxh128", "xxh64", "xxh3", "md5", "sha1", "c4"].map((name) => [name, name]);
  dialog({
    title: `Offload ${subject(sources)}`, verb: "Offload",
    body: [
      html("p", {}, "The card is read once. Each copy is read back from its disk and gets an ASC hash list. ",
        "Erase the card only when the job says that you may."),
      destinations, add,
      html("datalist", { id: "known-places" }, known.map((value) => html("option", { value: shown(value) }))),
      sources.length === 1 && field("Name of the copy", "as", { placeholder: subject(sources) }),
      moreOptions(choice("Hash", "hash", hashes, "xxh128"),
        field("Write a report to", "report", { placeholder: "/Users/me/A001.html", pattern: "/.*" }),
        check("Read the card a second time, to catch a bad reader", "reread")),
    ],
    submit: (fields) => run("offload", sources.map(spelled), {
      detach: true, to: fields.all("to"), as: fields.text("as"), hash: fields.text("hash"),
      report: fields.text("report"), "reread-source": fields.has("reread"),
    }),
  });
}
