// The versions that jobs replaced or removed on this machine.
import { run } from "./api.js";
import { action, confirmFirst, dialog, notice, toast } from "./dialog.js";
import { badge, button, byId, empty, html, item, line, show } from "./dom.js";
import { count, escaped, lastName, shown, size, time } from "./format.js";

const PAGE = 100;

let versions = []; // the newest first
let [folder, problem, most] = ["", "", PAGE];
let loading = null;

export function showTrashOf(path) {
  folder = path;
  location.hash = "trash";
}

function matching() {
  const wanted = escaped(byId("trash-filter").value).toLowerCase();
  return versions.filter(({ path }) => path.toLowerCase().includes(wanted));
}

async function restore(chosen) {
  let displaced = 0;
  try {
    for (const { path, id } of chosen) displaced += (await run("trash restore", [path], { id })).displaced;
  } finally {
    enter();
  }
  const what = chosen.length === 1 ? lastName(chosen[0].path) : count(chosen.length, "file");
  toast(`Restored ${what}.${displaced ? " What was there is now in the trash." : ""}`);
}

const drawVersion = (version) => item(`${version.id} ${version.path}`, {
  badge: badge(version.type === "link" ? "link" : "file"),
  title: html("bdi", {}, shown(lastName(version.path))),
  lines: line("quiet", html("bdi", {}, shown(version.path))),
  side: [
    line("", `${time(version.replaced)}, by ${shown(version.peer)}`),
    line("quiet", `${size(version.size)} · kept until ${time(version.expires)}`),
  ],
  actions: button("Restore", action(() => restore([version])), { "aria-label": `Restore ${shown(version.path)}` }),
});

function drawAll() {
  const found = matching();
  const more = () => {
    most += 4 * PAGE;
    drawAll();
  };
  const everything = () => {
    folder = "";
    enter();
  };
  byId("restore-all").disabled = !found.length;
  byId("empty-trash").disabled = !versions.length || !!folder;
  show("trash",
    folder && notice("", "Only from ", html("bdi", {}, shown(folder)), ". ", button("Show all", everything, { class: "add" })),
    problem && notice("bad", shown(problem)),
    found.length ? found.slice(0, most).map(drawVersion) : empty(versions.length ? "Nothing matches." : "The trash is empty."),
    found.length > most && button(`Show more of ${found.length.toLocaleString()}`, more, { class: "more" }));
}

async function enter() {
  loading?.abort();
  const [{ signal }, found] = [(loading = new AbortController()), []];
  const take = (version) => version.replaced && found.push(version);
  const failure = await run("trash ls", folder ? [folder] : [], {}, { take, signal }).then(() => "", (error) => error.message);
  if (signal.aborted) return;
  [versions, problem] = [found.sort((a, b) => Number(b.id) - Number(a.id)), failure];
  drawAll();
}

byId("trash-filter").oninput = drawAll;
byId("restore-all").onclick = () => {
  const newest = [...new Map(matching().reverse().map((version) => [version.path, version])).values()];
  dialog({
    title: `Restore ${count(newest.length, "file")}?`, verb: "Restore", submit: () => restore(newest),
    body: html("p", {}, "The newest version of each is put back. What has its name now goes to the trash."),
  });
};
byId("empty-trash").onclick = () => confirmFirst("Empty the trash?",
  `${count(versions.length, "version")} (${size(versions.reduce((sum, version) => sum + version.size, 0))}) ` +
  "will be deleted for good, whatever the filter shows.", "Delete for good", () => run("trash empty").finally(enter));

export default { enter };
