// Names, paths and reasons come from peers. They reach the page only as text nodes.
"use strict";

const STATE_MS = 1000;
const ROUTE_MS = 5000;
const HISTORY = 60;
const JOBS_SHOWN = 20;
const LINKS = {
  thunderbolt: "Thunderbolt", ethernet: "Ethernet", wifi: "Wi-Fi", mesh: "Mesh", tailnet: "Tailnet",
};
const MAP = { width: 1060, box: 160, row: 40, gap: 20, from: 300, to: 840 };
const MESH = { row: 80, near: 450, bend: 170 };

const token = new URLSearchParams(location.search).get("token");
const routes = new Map(); // by peer
const meters = new Map(); // by peer and interface
let state = null;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const span = (style, text) => html("span", { class: style }, text);

// What has not changed is left alone, so that a selection survives.
function show(id, ...children) {
  const old = document.getElementById(id);
  const fresh = fill(old.cloneNode(), {}, children);
  if (!old.isEqualNode(fresh)) old.replaceChildren(...fresh.childNodes);
}

function table(headings, rows, empty) {
  if (!rows.length) return html("p", { class: "quiet" }, empty);
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, ...[cell].flat())));
  return html("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells)));
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${value.toFixed(unit && value < 100 ? 1 : 0)} ${units[unit]}`;
}
const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const speed = (bytes) => scaled(bytes * 8, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s"]);
const duration = (seconds) => seconds < 120 ? `${seconds.toFixed(0)} s`
  : seconds < 7200 ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / 3600).toFixed(0)} h`;
const linkStyle = (link) => (Object.hasOwn(LINKS, link) ? link : "");
const linkName = (link) => (Object.hasOwn(LINKS, link) ? LINKS[link] : link);
const tag = (link) => span(`tag ${linkStyle(link)}`, linkName(link));
const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const meterKey = (peer, wire) => `${peer}/${wire.interface}`;

function measure(before) {
  const totals = (from) => new Map(from.transfer.wires.map((w) => [meterKey(w.peer, w), w]));
  const earlier = totals(before);
  const now = totals(state);
  const seconds = Math.max(state.ms - before.ms, 1) / 1000;
  for (const key of meters.keys()) if (!now.has(key)) meters.delete(key);
  for (const [key, wire] of now) {
    const rate = (field) => Math.max(wire[field] - (earlier.get(key)?.[field] ?? 0), 0) / seconds;
    const [sent, received] = [rate("sent"), rate("received")];
    const past = meters.get(key)?.history ?? new Array(HISTORY).fill(0);
    meters.set(key, {
      wire, rate: sent + received, inward: received > sent,
      history: [...past.slice(1), sent + received],
    });
  }
}

// An interface has a candidate for each address; the picture shows its best.
function wiresOf(route) {
  const best = new Map();
  for (const candidate of route?.candidates ?? []) {
    const known = best.get(candidate.interface);
    if (!known || (known.state !== "ok" && candidate.state === "ok"))
      best.set(candidate.interface, candidate);
  }
  return [...best.values()];
}

function machine(x, y, title, caption, style = "quiet") {
  const middle = x + MAP.box / 2;
  return svg("g", { class: "machine" },
    svg("title", {}, title),
    svg("rect", { x: x + 1, y: y - 32, width: MAP.box - 2, height: 64, rx: 12 }),
    svg("text", { x: middle, y: y - 3, class: "title" }, clip(title, 14)),
    svg("text", { x: middle, y: y + 16, class: style }, caption));
}

function drawWire(wire, meter, chosen, [start, y, end]) {
  const bend = (x1, y1, x2, y2) => `C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  const d = `M${MAP.box} ${start}${bend(MAP.box, start, MAP.from, y)}H${MAP.to}` +
    bend(MAP.to, y, MAP.width - MAP.box, end);
  const ok = wire.state === "ok";
  const facts = ok
    ? [wire.tls ? "TLS" : "plain", `${wire.streams} streams`, `${wire.rtt_ms.toFixed(2)} ms`]
    : [clip(wire.problem || wire.state, 56)];
  const style = `wire ${linkStyle(wire.link)}${chosen ? " chosen" : ""}${ok ? "" : " dead"}`;
  const flow = svg("path", { d, class: meter?.inward ? "flow in" : "flow" });
  return svg("g", { class: style },
    svg("title", {}, `${wire.address} ${wire.problem}`),
    svg("path", { d }),
    ...(meter?.rate ? [flow] : []),
    svg("text", { x: MAP.from, y: y - 9, class: "kind" }, linkName(wire.link)),
    svg("text", { x: MAP.from + 100, y: y - 9, class: "quiet" },
      [wire.interface, ...facts].join(" · ")),
    svg("text", { x: MAP.to, y: y - 9, class: "rate" },
      meter?.rate ? speed(meter.rate) : chosen ? "chosen" : ""));
}

function drawPeer({ name, route, wires, top, height }, centre) {
  const middle = top + height / 2;
  const chosen = route?.candidates.find((candidate) => candidate.state === "ok");
  const lines = wires.map((wire, i) => {
    const y = middle + (i - (wires.length - 1) / 2) * MAP.row;
    const ends = [centre + (y - centre) * 20 / centre, y, middle + (y - middle) * 40 / height];
    return drawWire(wire, meters.get(meterKey(name, wire)), wire === chosen, ends);
  });
  const caption = !route ? "probing" : chosen ? `over ${linkName(chosen.link)}`
    : route.fault === 4 ? "not trusted" : "no route";
  const style = route && !chosen ? "bad" : "quiet";
  return [...lines, machine(MAP.width - MAP.box, middle, name, caption, style)];
}

function showMap() {
  let bottom = MAP.gap / 2;
  const peers = state.view.peers.map(({ name }) => {
    const route = routes.get(name);
    const wires = wiresOf(route);
    const [top, height] = [bottom, Math.max(wires.length * MAP.row, 64)];
    bottom += height + MAP.gap;
    return { name, route, wires, top, height };
  });
  const height = Math.max(bottom - MAP.gap / 2, 84);
  show("map", svg("svg", { viewBox: `0 0 ${MAP.width} ${height}` },
    ...peers.flatMap((peer) => drawPeer(peer, height / 2)),
    machine(0, height / 2, state.name, "this node")));
  const reasons = peers.filter((peer) => peer.route).map((peer) => [peer.name, peer.route.reason]);
  if (!peers.length)
    reasons.push(["No peers", "Pair with `fourwire invite`, or see whether discovery is running."]);
  show("reasons", ...reasons.flatMap(([name, why]) => [html("dt", {}, name), html("dd", {}, why)]));
}

const milliseconds = (ms) => (ms > 0 ? `${ms.toFixed(ms < 10 ? 2 : 0)} ms` : "");

// A curve that runs level for its last stretch, where its label stands.
function drawHop(style, [x1, y1], [x2, y2], label, title = "") {
  const level = Math.min(x1 + MESH.bend, x2);
  const middle = (x1 + level) / 2;
  return svg("g", { class: `hop mesh ${style}` },
    svg("title", {}, title),
    svg("path", { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${level} ${y2}H${x2}` }),
    svg("text", { x: x2 - 12, y: y2 - 9, class: style === "chosen" ? "" : "quiet" }, label));
}

// Next hops stand in the middle, and those reached through them on the right. A node knows only the
// first hop of a path, so a relayed one may pass more nodes than are drawn.
function placePeers(peers) {
  const isRelayed = (peer) => peer.via && peer.via !== peer.name &&
    peers.some(({ name }) => name === peer.via);
  const isHop = (peer) => peers.some((other) => other !== peer && other.via === peer.name);
  const near = peers.filter((peer) => !isRelayed(peer) || isHop(peer));
  const places = [];
  let y = MESH.row / 2;
  for (const peer of near) {
    const behind = peers.filter((other) => other.via === peer.name && !near.includes(other));
    const hop = { peer, x: MESH.near, y };
    places.push(hop);
    // One that also has a tunnel of its own takes a row in which that can pass.
    behind.sort((a, b) => (a.tunnel === "up") - (b.tunnel === "up"));
    if (!behind.length || behind[0].tunnel === "up") y += MESH.row;
    for (const other of behind) {
      places.push({ peer: other, x: MAP.width - MAP.box, y, hop });
      y += MESH.row;
    }
  }
  return [places, Math.max(y - MESH.row / 2, MESH.row)];
}

function drawPaths({ peer, x, y, hop }, centre) {
  const loss = peer.loss >= 0.01 ? ` · ${(peer.loss * 100).toFixed(0)}% lost` : "";
  const tunnel = milliseconds(peer.tunnel_rtt_ms) + loss;
  const [from, title] = [[MAP.box, centre], `${peer.endpoint} ${peer.suite}${peer.problem}`];
  const hops = [];
  if (hop) {
    const both = peer.tunnel === "up";
    if (both) hops.push(drawHop("spare", from, [x, y + 18], `direct ${tunnel}`, title));
    hops.push(drawHop("chosen", [hop.x + MAP.box, hop.y], [x, both ? y - 12 : y],
      peer.rtt_ms ? `${milliseconds(peer.rtt_ms)} in all` : ""));
  } else if (peer.tunnel === "up") {
    hops.push(drawHop(peer.via ? "chosen" : "spare", from, [x, y], tunnel, title));
  } else {
    hops.push(drawHop("dead", from, [x, y], "no tunnel", title));
  }
  return hops;
}

function drawMember({ peer, x, y }) {
  if (!peer.via) return machine(x, y, peer.name, "down", "bad");
  const direct = peer.foreign ? "foreign router" : "direct";
  return machine(x, y, peer.name, peer.via === peer.name ? direct : `via ${clip(peer.via, 16)}`);
}

function showMesh() {
  const { mesh } = state;
  document.getElementById("mesh").hidden = !mesh;
  if (!mesh) return;
  const [places, height] = placePeers(mesh.peers);
  show("overlay", [mesh.address, mesh.ipv4, mesh.interface].filter(Boolean).join(" · "));
  const down = mesh.peers.filter((peer) => !peer.via && peer.problem);
  show("paths",
    svg("svg", { viewBox: `0 0 ${MAP.width} ${height}` },
      ...places.flatMap((place) => drawPaths(place, height / 2)),
      ...places.map(drawMember),
      machine(0, height / 2, state.name, "this node")),
    html("dl", {}, ...down.flatMap((peer) => [html("dt", {}, peer.name), html("dd", {}, peer.problem)])));
  const rows = mesh.policies.map((policy) => [
    policy.name, policy.from, policy.to, span("text", policy.hops.join(" → ")),
    policy.problem ? span("text bad", `dropping: ${policy.problem}`) : span("good", "● steering"),
  ]);
  show("policies", ...(rows.length ? [table(["Policy", "From", "To", "Path", "State"], rows)] : []));
}

function sparkline({ wire, history }, most) {
  const points = history.map((rate, i) => `${i * 200 / (HISTORY - 1)},${29 - 27 * rate / most}`);
  return svg("svg", { class: `spark ${linkStyle(wire.link)}`, viewBox: "0 0 200 30" },
    svg("polygon", { points: ["0,30", ...points, "200,30"].join(" ") }),
    svg("polyline", { points: points.join(" ") }));
}

function showRates() {
  const all = [...meters.values()];
  const most = all.reduce((highest, meter) => Math.max(highest, ...meter.history), 1);
  const rows = all.map((meter) => [
    meter.wire.peer, tag(meter.wire.link), sparkline(meter, most),
    meter.rate ? `${meter.inward ? "↓" : "↑"} ${speed(meter.rate)}` : span("quiet", "idle"),
    size(meter.wire.sent + meter.wire.received),
  ]);
  show("rates", table(["Peer", "Wire", "", "Now", "Total"], rows, "Nothing has moved yet."));
}

function showServices() {
  const { services } = state.stack;
  const rows = services.map((service) => [
    [service.name, html("small", { class: "text" }, service.cause)],
    span(service.state === "ready" ? "good" : "bad", `● ${service.state}`),
    service.pid ? duration(service.uptime) : "",
    service.supervised ? service.restarts : "",
  ]);
  show("services", table(["Service", "State", "Up for", "Restarts"], rows));
  const unwell = services.filter((service) => service.state !== "ready").map(({ name }) => name);
  showHealth(!unwell.length, unwell.length ? `Not ready: ${unwell.join(", ")}` : "All services ready");
}

function showHealth(well, text) {
  document.getElementById("health").className = `pill ${well ? "good" : "bad"}`;
  show("health", text);
}

function progress(job) {
  const share = job.state === "done" ? 1 : Math.min(job.bytes_done / (job.bytes || Infinity), 1);
  const wire = job.routes.find((route) => route.active) ?? job.routes.at(-1);
  const total = job.counted && job.state !== "done" ? ` of ${size(job.bytes)}` : "";
  return [
    svg("svg", { class: `bar ${linkStyle(wire?.link)}` },
      svg("rect", { width: `${share * 100}%`, height: "100%" })),
    size(job.bytes_done) + total,
  ];
}

function subject(job) {
  const unnamed = job.action === "send" && job.direction === "in" ? "into the inbox" : job.action;
  const name = job.what.split("/").filter(Boolean).at(-1) ?? unnamed;
  return html("span", { class: "text subject", title: job.what }, name);
}

function showJobs() {
  const rows = state.transfer.jobs.slice(0, JOBS_SHOWN).map((job) => [
    span("quiet", job.id.slice(0, 8)),
    [subject(job), html("small", { class: "text" }, job.reason)],
    `${job.direction === "out" ? "to" : "from"} ${job.peer}`,
    job.routes.map((route) => tag(route.link)),
    progress(job),
    duration(job.seconds),
    span(job.state === "done" ? "good" : job.ended ? "bad" : "", job.state),
  ]);
  const headings = ["Job", "What", "Peer", "Wires", "Progress", "Time", "State"];
  show("jobs", table(headings, rows, "No jobs yet."));
}

async function get(path) {
  const response = await fetch(path, { headers: { Authorization: `Bearer ${token}` } });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function refreshState() {
  const fresh = await get("state").catch(() => null);
  document.body.classList.toggle("stale", !fresh);
  if (!fresh) return showHealth(false, "`fourwire ui` does not answer");
  const before = state ?? fresh;
  state = fresh;
  measure(before);
  document.title = `${state.name} · Fourwire`;
  show("name", state.name);
  show("version", `version ${state.version}`);
  for (const part of [showMap, showMesh, showRates, showServices, showJobs]) part();
}

// One peer at a time, and only while someone looks, as each answer costs a probe of every wire.
async function refreshRoutes() {
  for (const { name } of state && !document.hidden ? state.view.peers : []) {
    const failure = (error) => ({ reason: error.message, candidates: [] });
    routes.set(name, await get(`route?peer=${encodeURIComponent(name)}`).catch(failure));
    showMap();
  }
}

async function repeat(refresh, ms) {
  for (;;) {
    await refresh();
    await sleep(ms);
  }
}

refreshState().then(async () => {
  repeat(refreshRoutes, ROUTE_MS);
  await sleep(STATE_MS);
  repeat(refreshState, STATE_MS);
});
