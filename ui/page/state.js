// What the node is doing now, kept fresh while someone looks.
import { get } from "./api.js";

const STATE_MS = 1000;
const ROUTE_MS = 5000;
export const HISTORY = 60;

export let state = null;
export const routes = new Map(); // by peer
export const meters = new Map(); // by meterKey
export const meterKey = (peer, wire) => `${peer}/${wire.interface}`;
export const chosenWire = (peer) => routes.get(peer)?.candidates.find((wire) => wire.state === "ok");
export const peerNames = () => state.view.peers.map(({ name }) => name);

const listeners = [];
// The listener gets the error if there is no new state.
export const onState = (listener) => listeners.push(listener);
const announce = (error) => listeners.forEach((listener) => listener(error));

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

let measured = null;
let probing = false;

// One peer at a time, as each answer costs a probe of every wire.
async function probe() {
  const isDue = (name) => !routes.has(name) || performance.now() - routes.get(name).at > ROUTE_MS;
  probing = true;
  for (const name of peerNames().filter(isDue)) {
    const failure = (error) => ({ reason: error.message, candidates: [] });
    const route = await get(`route?peer=${encodeURIComponent(name)}`).catch(failure);
    routes.set(name, { ...route, at: performance.now() });
    announce();
  }
  probing = false;
}

export async function refresh() {
  let fresh;
  try {
    fresh = await get("state");
  } catch (error) {
    return announce(error);
  }
  if (fresh.ms < state?.ms) return;
  state = fresh;
  if (!measured || state.ms - measured.ms >= STATE_MS / 2) {
    measure(measured ?? state);
    measured = state;
  }
  announce();
  if (!probing) probe();
}

export async function keepFresh() {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  for (;;) {
    if (!document.hidden || !state) await refresh();
    await new Promise((resolve) => setTimeout(resolve, STATE_MS));
  }
}
