// The picture of the wires and of the mesh, with throughput and the services.
import { byId, html, line, show, span, svg, table } from "./dom.js";
import { clip, duration, joined, linkName, linkStyle, milliseconds, shown, size, speed, tag } from "./format.js";
import { HISTORY, chosenWire, meterKey, meters, routes, state } from "./state.js";

const MAP = { width: 1060, box: 160, row: 40, gap: 20, from: 300, to: 840 };
const MESH = { row: 80, near: 450, bend: 170 };
const NATS = {
  none: "no NAT", keeps_ports: "behind a NAT that keeps ports", changes_ports: "behind a NAT that changes ports",
  random: "behind a NAT with random ports",
};
const WAYS = { direct: "direct", punched: "direct, through NAT", tcp: "direct, over TCP" };

const terms = (pairs) => pairs.map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]);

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

const factsOf = (wire) => joined(wire.interface, wire.kind === "routed" && "routed", ...(wire.state === "ok"
  ? [wire.tls ? "TLS" : "plain", `${wire.streams} streams`, milliseconds(wire.rtt_ms)] : [wire.problem || wire.state]));

// In place of the picture, on a narrow screen.
function listWires({ name, wires }) {
  const style = (wire) => (wire === chosenWire(name) ? "chosen" : wire.state === "ok" ? "" : "dead");
  return html("div", {}, html("strong", {}, name), wires.map((wire) => {
    const rate = meters.get(meterKey(name, wire))?.rate;
    return line(`quiet ${linkStyle(wire.link)} ${style(wire)}`, span("tag", linkName(wire.link)),
      joined(factsOf(wire), rate && speed(rate)));
  }));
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
  const style = `wire ${linkStyle(wire.link)}${chosen ? " chosen" : ""}${ok ? "" : " dead"}`;
  const flow = svg("path", { d, class: meter?.inward ? "flow in" : "flow" });
  return svg("g", { class: style },
    svg("title", {}, `${wire.address} ${wire.problem}`),
    svg("path", { d }),
    ...(meter?.rate ? [flow] : []),
    svg("text", { x: MAP.from, y: y - 9, class: "kind" }, linkName(wire.link)),
    svg("text", { x: MAP.from + 100, y: y - 9, class: "quiet" }, clip(factsOf(wire), 64)),
    svg("text", { x: MAP.to, y: y - 9, class: "rate" },
      meter?.rate ? speed(meter.rate) : chosen ? "chosen" : ""));
}

function drawPeer({ name, route, wires, top, height }, centre) {
  const middle = top + height / 2;
  const chosen = chosenWire(name);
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
  show("brief-map", peers.map(listWires));
  const reasons = peers.filter((peer) => peer.route).map((peer) => [peer.name, shown(peer.route.reason)]);
  if (!peers.length)
    reasons.push(["No peers", "Pair one under Machines, or see whether discovery is running."]);
  show("reasons", terms(reasons));
}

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
  const direct = peer.foreign ? "foreign router" : WAYS[peer.way] ?? "direct";
  return machine(x, y, peer.name, peer.via === peer.name ? direct : `via ${clip(peer.via, 16)}`);
}

// Why a peer is not reached directly, and what would help.
function explainWays(mesh) {
  const own = joined(NATS[mesh.nat], mesh.outside?.length && `seen as ${mesh.outside.join(", ")}`,
    mesh.port_mapping && `mapped by ${mesh.port_mapping}`, mesh.port_mapping_problem);
  const peers = mesh.peers.map((peer) => {
    const why = peer.direct_problem || (!peer.via && peer.problem);
    return [peer.name, why && [shown(why), peer.direct_advice && span("text warn", shown(peer.direct_advice))]];
  });
  return [[state.name, shown(own)], ...peers].filter(([, text]) => text);
}

function showMesh() {
  const { mesh } = state;
  byId("mesh").hidden = !mesh;
  if (!mesh) return;
  const [places, height] = placePeers(mesh.peers);
  show("overlay", joined(mesh.address, mesh.ipv4, mesh.interface));
  show("paths",
    svg("svg", { viewBox: `0 0 ${MAP.width} ${height}` },
      ...places.flatMap((place) => drawPaths(place, height / 2)),
      ...places.map(drawMember),
      machine(0, height / 2, state.name, "this node")));
  show("ways", terms(explainWays(mesh)));
  const rows = mesh.policies.map((policy) => [
    policy.name, policy.from, policy.to, span("text", policy.hops.join(" → ")),
    policy.problem ? span("text bad", `dropping: ${policy.problem}`) : span("good", "● steering"),
  ]);
  show("policies", table(["Policy", "From", "To", "Path", "State"], rows));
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
  show("version", `version ${state.version}`);
}

export default { draw: () => [showMap, showMesh, showRates, showServices].forEach((part) => part()) };
