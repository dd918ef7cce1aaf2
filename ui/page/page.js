// Shows one view at a time. A view has `enter`, for when it is opened, and `draw`, for each new state.
import { run, takeToken } from "./api.js";
import { action } from "./dialog.js";
import { button, byId, show } from "./dom.js";
import files from "./files.js";
import jobs from "./jobs.js";
import machines from "./machines.js";
import shares from "./shares.js";
import { keepFresh, onState, refresh, state } from "./state.js";
import trash from "./trash.js";
import wires from "./wires.js";

const views = { files, jobs, wires, machines, shares, trash };
let current = null;

function openView() {
  const asked = location.hash.slice(1);
  current = Object.hasOwn(views, asked) ? asked : "files";
  for (const name of Object.keys(views)) byId(`${name}-view`).hidden = name !== current;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
  views[current].draw?.();
  views[current].enter?.();
}

function showHealth(error) {
  const services = state?.stack.services ?? [];
  const unwell = services.filter((service) => service.state !== "ready").map(({ name }) => name);
  const isDown = services.every((service) => service.state === "stopped");
  document.body.classList.toggle("stale", !!error);
  byId("health").className = `pill ${error || unwell.length ? "bad" : "good"}`;
  show("health", error ? "Not connected" : isDown ? "Stopped" : unwell.length ? `Not ready: ${unwell.join(", ")}` : "Ready");
  const start = button("Start it", action(() => run("up", [], { detach: true }).then(refresh).then(openView)));
  show("trouble", error?.message ?? (isDown && ["Fourwire is not running on this machine.", start]));
}

onState((error) => {
  showHealth(error);
  if (error) return;
  document.title = `${state.name} · Fourwire`;
  show("name", state.name);
  if (current) views[current].draw?.();
  else openView();
});
addEventListener("hashchange", async () => {
  if (takeToken()) await refresh();
  if (state) openView();
});
takeToken();
keepFresh();
