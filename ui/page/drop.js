// Files from the desktop. A browser gives their bytes but not their paths, so each one passes
// through the page into `fourwire send -`, and never touches this machine's disk again.
import { run, sendInput } from "./api.js";
import { badge, button, html, item, line, show } from "./dom.js";
import { count, escaped, joined, shown, size } from "./format.js";
import { described, spelled, within } from "./pane.js";

const FAILURES_SHOWN = 5;
const EXIT_UNREACHABLE = 3; // and above it, not trusted or killed
const NAME_TAKEN = "A file there has this name. Replace loses it, unless that machine's trash keeps it.";
const FILES_MAX = 100000;

const drops = new Set();
let [queue, serial] = [Promise.resolve(), 0];

async function sendFile({ file, folder }, drop) {
  const upload = new AbortController();
  const signal = AbortSignal.any([drop.stop.signal, upload.signal]);
  const to = folder ? within(drop.to, escaped(folder)) : drop.to;
  let unreadable = false;
  const take = (event) => {
    // If the command refuses the file, it has said why by the time this gives up on it.
    if (event.event === "started" && file.size) {
      sendInput(event.id, file, signal).catch(() => file.slice(0, 1).arrayBuffer().catch(() => {
        unreadable = true;
        upload.abort();
      }));
    }
    if (event.event === "progress") drop.current = event.bytes_done;
    draw();
  };
  try {
    await run("send", ["-", spelled(to)], { name: escaped(file.name), ...drop.options }, { take, signal, size: file.size });
  } catch (error) {
    if (!unreadable) throw error;
    throw Object.assign(new Error("The browser could not read it. Was it changed or moved?"), { result: {} });
  } finally {
    upload.abort();
  }
}

async function sendAll(drop) {
  for (const [i, entry] of drop.files.entries()) {
    try {
      await sendFile(entry, drop);
      drop.sent++;
    } catch (error) {
      const stopped = drop.stop.signal.aborted || error.result?.cause === "cancelled";
      const isHopeless = stopped || !error.result || error.code >= EXIT_UNREACHABLE;
      const cause = error.result?.cause;
      const reason = stopped ? "Cancelled." : cause === "differs" ? NAME_TAKEN : error.message;
      const failure = { reason, cause };
      for (const failed of isHopeless ? drop.files.slice(i) : [entry]) drop.failures.push({ ...failed, ...failure });
      if (isHopeless) break;
    }
    drop.done += entry.file.size;
    drop.current = 0;
  }
  drop.ended = true;
  draw();
}

// `files` are { file, folder }, where the folder is relative to `to` and may be empty.
export function sendFiles(files, to, options = {}) {
  if (!files.length) return;
  const bytes = files.reduce((sum, { file }) => sum + file.size, 0);
  const drop = {
    key: `drop-${++serial}`, files, to, options, bytes, done: 0, current: 0, sent: 0, failures: [],
    stop: new AbortController(),
  };
  for (const old of drops) if (old.ended && !old.failures.length) drops.delete(old);
  drops.add(drop);
  queue = queue.then(() => sendAll(drop));
  draw();
}

function actionsOf(drop) {
  if (!drop.ended) return button("Cancel", () => drop.stop.abort());
  const differing = drop.failures.filter(({ cause }) => cause === "differs");
  const again = (options) => () => {
    drops.delete(drop);
    sendFiles(differing, drop.to, options);
    sendFiles(drop.failures.filter(({ cause }) => cause !== "differs"), drop.to, drop.options);
  };
  const dismiss = () => {
    drops.delete(drop);
    draw();
  };
  const differs = differing.length > 0;
  return [
    differs && [button("Keep both", again({ "keep-both": true })), button("Replace", again({ overwrite: true }))],
    !differs && drop.failures.length > 0 && button("Retry", again(drop.options)),
    button("Dismiss", dismiss),
  ];
}

function drawDrop(drop) {
  const { files, failures, ended } = drop;
  const more = failures.length - FAILURES_SHOWN;
  return item(drop.key, {
    badge: !ended ? badge("up", "busy") : failures.length ? badge("alert", "bad") : badge("check", "good"),
    title: html("bdi", {}, files.length === 1 ? shown(escaped(files[0].file.name)) : count(files.length, "file")),
    lines: [
      line("quiet", joined(`dropped on ${described(drop.to)}`, `${drop.sent} of ${files.length} sent`,
        !ended && "keep this page open")),
      failures.slice(0, FAILURES_SHOWN).map(({ file, reason }) =>
        line("bad", files.length > 1 && `${shown(escaped(file.name))}: `, shown(reason))),
      more > 0 && line("bad", `and ${more.toLocaleString()} more`),
    ],
    side: !ended && [
      html("progress", { max: drop.bytes || 1, value: drop.done + drop.current, "aria-label": "Sent" }),
      line("quiet", `${size(drop.done + drop.current)} of ${size(drop.bytes)}`),
    ],
    actions: actionsOf(drop),
  });
}

const draw = () => show("drops", drops.size > 0 && html("section", {}, [...drops].map(drawDrop)));

async function collect(entry, folder, files) {
  if (files.length === FILES_MAX)
    throw new Error(`That is over ${count(FILES_MAX, "file")}. Choose the folder on this page and send it.`);
  if (entry.isFile) {
    files.push({ folder, file: await new Promise((resolve, reject) => entry.file(resolve, reject)) });
    return;
  }
  const reader = entry.createReader();
  const next = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch; (batch = await next()).length;)
    for (const child of batch) await collect(child, folder ? `${folder}/${entry.name}` : entry.name, files);
}

// The browser lists what was dropped only until the event's handler returns.
export async function sendDropped(transfer, to) {
  const dropped = [...transfer.items].filter(({ kind }) => kind === "file")
    .map((one) => ({ entry: one.webkitGetAsEntry(), file: one.getAsFile() }));
  const files = [];
  for (const { entry, file } of dropped) {
    if (entry?.isDirectory) await collect(entry, "", files);
    else files.push({ file, folder: "" });
  }
  if (!files.length) throw new Error("There is no file in what was dropped.");
  sendFiles(files, to);
}

addEventListener("beforeunload", (event) => [...drops].some((drop) => !drop.ended) && event.preventDefault());
