// Numbers, times and names, for people.
import { span } from "./dom.js";

const LINKS = {
  thunderbolt: "Thunderbolt", ethernet: "Ethernet", wifi: "Wi-Fi", mesh: "Mesh", tailnet: "Tailnet",
  local: "Local",
};
const INVISIBLE = /[\u0000-\u001f\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const DAY = new Intl.DateTimeFormat(undefined,
  { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

// The node escapes its strings: a backslash is doubled, and a byte that is not UTF-8 is \xNN. The
// page keeps them so. `plain` is for a field that a person edits, and `escaped` is its reverse.
export const plain = (text) => text.replaceAll("\\\\", "\\");
export const escaped = (text) => text.replaceAll("\\", "\\\\");
// A name must not pass for another by control characters or by reversing its letters.
export const shown = (text) =>
  plain(text).replace(INVISIBLE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${value.toFixed(unit && value < 100 ? 1 : 0)} ${units[unit]}`;
}
export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const speed = (bytes) => scaled(bytes * 8, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s"]);
export const duration = (seconds) => seconds < 120 ? `${seconds.toFixed(seconds < 1 ? 2 : 0)} s`
  : seconds < 7200 ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / 3600).toFixed(0)} h`;
export const milliseconds = (ms) => (ms > 0 ? `${ms.toFixed(ms < 10 ? 2 : 0)} ms` : "");
export const count = (n, word) => `${n.toLocaleString()} ${word}${n === 1 ? "" : "s"}`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const lastName = (path) => path.split("/").filter(Boolean).at(-1) ?? "";

export function time(seconds) {
  const date = new Date(seconds * 1000);
  if (!seconds || Number.isNaN(date.getTime())) return "";
  return (date.getFullYear() === new Date().getFullYear() ? DAY : DATE).format(date);
}

export const linkStyle = (link) => (Object.hasOwn(LINKS, link) ? link : "");
export const linkName = (link) => (Object.hasOwn(LINKS, link) ? LINKS[link] : link);
export const tag = (link) => span(`tag ${linkStyle(link)}`, linkName(link));
