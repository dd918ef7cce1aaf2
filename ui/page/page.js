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
  for (const part of [showMap, showRates, showServices, showJobs]) part();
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
