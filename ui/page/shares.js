// This machine's shares.
import { run } from "./api.js";
import { check, choice, confirmFirst, dialog, field, notice } from "./dialog.js";
import { badge, button, byId, empty, html, item, line, show } from "./dom.js";
import { lastName, shown } from "./format.js";
import { peerNames } from "./state.js";

export function askToShare(path = "") {
  const peers = html("div", { hidden: true }, peerNames().map((name) => check(name, "peers", { value: name })));
  const { form } = dialog({
    title: "Share a folder", verb: "Share",
    body: [
      field("Folder", "path", {
        value: path, required: true, autofocus: true, placeholder: "/srv/footage", pattern: "/.*", title: "It starts with /",
      }),
      field("Name that peers see", "name", { value: lastName(path).replace(/[^\w.-]+/g, "-"), required: true }),
      choice("Who", "who", [["", "Every paired machine"], ["some", "Only these"]], ""), peers,
      check("Let them write, move and remove files too", "writable"),
    ],
    async submit(fields) {
      const chosen = fields.has("who") ? fields.all("peers") : [];
      if (fields.has("who") && !chosen.length) throw new Error("Choose at least one machine.");
      const result = await run("share add", [fields.text("name").trim(), fields.text("path")],
        { writable: fields.has("writable"), peers: chosen });
      location.hash = "shares";
      enter();
      return result;
    },
  });
  form.elements.who.onchange = () => (peers.hidden = !form.elements.who.value);
}

function drawShare({ name, path, writable, peers }) {
  const remove = () => confirmFirst(`Stop sharing ${shown(name)}?`, "Its files stay where they are.", "Stop sharing",
    () => run("share remove", [name]).finally(enter));
  return item(name, {
    badge: badge("folder", "busy"),
    title: shown(name),
    lines: line("quiet", html("bdi", {}, shown(path))),
    side: [line("", writable ? "Read and write" : "Read only"), line("quiet", peers?.join(", ") ?? "every paired machine")],
    actions: button("Stop sharing…", remove, { "aria-label": `Stop sharing ${shown(name)}` }),
  });
}

async function enter() {
  try {
    const { shares } = await run("share list");
    show("shares", shares.length ? shares.map(drawShare)
      : empty("Nothing is shared. Peers can send to this machine's inbox, and see nothing."));
  } catch (error) {
    show("shares", notice("bad", shown(error.message)));
  }
}

byId("new-share").onclick = () => askToShare();

export default { enter };
