// The view with the peers and the two folders.
import { get, makeFolder, run } from "./api.js";
import { askToCopy, askToMirror, askToOffload, verbFor } from "./copy.js";
import { action, confirmFirst, dialog, field, toast } from "./dialog.js";
import { badge, button, byId, html, icon, show, span } from "./dom.js";
import { sendDropped, sendFiles } from "./drop.js";
import { count, joined, lastName, linkStyle, milliseconds, shown, speed, tag } from "./format.js";
import { onJobEnd, showActivity } from "./jobs.js";
import { askToInvite } from "./machines.js";
import { Pane, described, spelled, within } from "./pane.js";
import { askToSchedule } from "./schedules.js";
import { askToShare } from "./shares.js";
import { chosenWire, meterKey, meters, peerNames, routes, state } from "./state.js";
import { showTrashOf } from "./trash.js";

const RELOADED_MAX = 20000; // a larger folder is read again only when asked

const panes = ["left", "right"].map((side) => new Pane(side, () => panes.forEach(showActions)));
const otherThan = (pane) => panes[1 - panes.indexOf(pane)];
const reloadPanes = () => Promise.all(panes.map((pane) => pane.load()));
let places = [];
let reachable = [];
let started = false;
let dropTarget = null; // a pane, or a peer's name

function askForName(title, verb, value, submit) {
  dialog({
    title, verb,
    body: field("Name", "name", { value, autofocus: true, required: true, pattern: "[^\\/]+", title: "A name has no /" }),
    submit: (fields) => submit(fields.text("name")).then(reloadPanes),
  }).form.elements.name.select();
}

function chooseFiles(to) {
  const chooser = html("input", { type: "file", multiple: true });
  chooser.onchange = () => sendFiles([...chooser.files].map((file) => ({ file, folder: "" })), to);
  chooser.click();
}

function askToRemove(chosen, { peer }) {
  const what = chosen.length === 1 ? shown(lastName(chosen[0].path)) : count(chosen.length, "item");
  confirmFirst(`Move ${what} to the trash?`, `It can be restored from the trash on ${peer}.`, "Move to trash",
    () => run("rm", chosen.map(spelled), { recursive: true }).finally(reloadPanes));
}

// Each is [label, whether it is possible, what it does].
function otherActions(pane) {
  const { place, chosen, loaded } = pane;
  const [one, isFolder] = [chosen.length === 1, pane.list.chosen[0]?.folder];
  const [inFolder, target] = [loaded && !!place.path, one && isFolder ? chosen[0] : place];
  const make = (name) => place.peer ? run("mkdir", [spelled(within(place, name))]) : makeFolder(within(place, name).path);
  const rename = (name) => pane.list.items.some((entry) => entry.path === name)
    ? Promise.reject(new Error("That name is taken.")) : run("mv", [chosen[0], within(place, name)].map(spelled));
  const own = place.peer ? [
    ["Send files from this computer…", true, () => chooseFiles(place)],
    ["Rename…", inFolder && one, () => askForName("Rename", "Rename", lastName(chosen[0].path), rename)],
    ["Move to trash…", inFolder && chosen.length > 0, () => askToRemove(chosen, place)],
  ] : [
    ["Share this folder…", inFolder, () => askToShare(target.path)],
    ["Show this folder's trash", inFolder, () => showTrashOf(target.path)],
  ];
  return [
    ["New folder…", inFolder, () => askForName("New folder", "Create", "", make)],
    ...own,
    ["Check against its hash list", loaded && !!target.path, action(() => run("verify", [spelled(target)], { detach: true }))],
    ["Copy on a schedule…", chosen.length > 0,
      () => askToSchedule({ from: chosen.map(spelled), to: [spelled(otherThan(pane).place)] })],
    [pane.showsHidden ? "Hide hidden files" : "Show hidden files", true, () => {
      pane.showsHidden = !pane.showsHidden;
      pane.arrange();
    }],
  ];
}

function showMenu(pane) {
  const choose = (work) => () => {
    menu.close();
    work();
  };
  const menu = dialog({
    title: html("bdi", {}, shown(spelled(pane.place))),
    body: html("div", { class: "menu" },
      otherActions(pane).map(([label, possible, work]) => button(label, choose(work), { disabled: !possible }))),
  });
  menu.form.querySelector(".menu :enabled").focus();
}

function showActions(pane) {
  const [from, to] = [pane.place, otherThan(pane).place];
  const disabled = !pane.list.selected.size || spelled(from) === spelled(to);
  const title = disabled ? "Select something here, and open its destination on the other side" : `To ${described(to)}`;
  const known = () => [...peerNames().map((name) => `${name}:`), ...places.map(({ path }) => path)];
  show(pane.actions,
    button(icon("more"), () => showMenu(pane), { "aria-label": "More", title: "More" }),
    !from.peer && button("Offload…", () => askToOffload(pane.list.selected.size ? pane.chosen : [from], to, known()), {
      disabled: !pane.loaded || !lastName(from.path) || spelled(from) === spelled(to),
      title: "The selection, or else this whole folder or card",
    }),
    button("Mirror…", () => askToMirror(pane.chosen, from, to), { disabled, title }),
    button([verbFor(from, to), icon("right")], () => askToCopy(pane.chosen, from, to),
      { class: "primary", disabled, title }));
}

function markDropTarget(target) {
  if (dropTarget === target) return;
  dropTarget = target;
  for (const pane of panes) pane.element.classList.toggle("dropping", pane === target);
  showPeers();
}

const takesDrops = (target, place) => ({
  ondragover(event) {
    if (!place().peer || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    event.dataTransfer.dropEffect = "copy";
    markDropTarget(target);
  },
  ondragleave({ currentTarget, relatedTarget }) {
    if (!currentTarget.contains(relatedTarget)) markDropTarget(null);
  },
  ondrop(event) {
    markDropTarget(null);
    if (place().peer) sendDropped(event.dataTransfer, place()).catch((error) => toast(error.message, "bad"));
  },
});

function drawPeer(name) {
  const [wire, inbox] = [chosenWire(name), { peer: name, path: "" }];
  const meter = wire && meters.get(meterKey(name, wire));
  const moving = meter?.rate > 10000;
  const caption = wire
    ? [tag(wire.link), joined(wire.kind === "routed" && "routed", moving ? speed(meter.rate) : milliseconds(wire.rtt_ms))]
    : routes.has(name) ? "not reachable" : "looking…";
  const style = ["peer", linkStyle(wire?.link), !wire && "away", moving && (meter.inward ? "moving in" : "moving"),
    dropTarget === name && "dropping"].filter(Boolean).join(" ");
  return button([badge("machine"), span("about", html("strong", {}, name), html("small", {}, caption))],
    () => panes[1].go(inbox), {
      class: style, "data-key": name, "aria-pressed": String(panes[1].place.peer === name),
      title: `Browse ${name}, or drop files here for its inbox`, ...takesDrops(name, () => inbox),
    });
}

function showPeers() {
  const names = peerNames();
  show("peers", names.map(drawPeer), button([badge("plus"), span("about", html("strong", {}, "Pair a machine"),
    html("small", {}, names.length ? "with one invitation" : "to send it files"))], askToInvite, { class: "peer add" }));
}

// A folder that could not be listed is tried again when its peer comes back.
function followPeers() {
  const before = reachable;
  reachable = peerNames().filter(chosenWire);
  const isBack = (peer) => reachable.includes(peer) && !before.includes(peer);
  for (const pane of panes) if (!pane.loaded && !pane.isLoading && isBack(pane.place.peer)) pane.load();
}

function draw() {
  followPeers();
  showPeers();
  for (const pane of panes) pane.offer(places, state.name, peerNames());
  showActivity();
}

async function enter() {
  places = await get("places").catch(() => places);
  draw();
  if (started) return reloadPanes();
  started = true;
  const [first] = peerNames();
  const inbox = places.find(({ kind }) => kind === "inbox");
  const usual = { left: places[0]?.path ?? "/", right: first ? `${first}:` : inbox?.path ?? "/" };
  for (const pane of panes) pane.go(pane.parse(sessionStorage.getItem(pane.side) ?? usual[pane.side]));
}

for (const pane of panes) Object.assign(pane.element, takesDrops(pane, () => pane.place));
byId("panes").append(...panes.map((pane) => pane.element));
// Anywhere else, the browser would leave the page to show the file.
addEventListener("dragenter", (event) => event.preventDefault());
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  event.dataTransfer.dropEffect = "none";
});
addEventListener("drop", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
onJobEnd(() => {
  if (!started || byId("files-view").hidden) return;
  for (const pane of panes) if (!pane.isLoading && pane.list.items.length <= RELOADED_MAX) pane.load();
});

export default { enter, draw };
