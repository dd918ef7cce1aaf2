// Jobs: their progress, their outcome, and why one failed.
import { call, run } from "./api.js";
import { action, confirmFirst, dialog, notice } from "./dialog.js";
import { badge, button, empty, html, item, line, show, span } from "./dom.js";
import { count, duration, joined, lastName, linkStyle, shown, size, speed, tag, time } from "./format.js";
import { showSchedules } from "./schedules.js";
import { onState, state } from "./state.js";

const RECENT = 3;
const PAGE = 50;
const RATE_SECONDS = 5;
const BADGES = {
  done: ["check", "good"], failed: ["alert", "bad"], cancelled: ["close"], paused: ["pause"], waiting: ["clock"],
};

const endListeners = [];
export const onJobEnd = (listener) => endListeners.push(listener);
const samples = new Map(); // by key, the last few seconds of each running job
let history = [];
let known = null; // the keys of the jobs that had ended, and of the others, at the last look
let most = PAGE;

const keyOf = (job) => `${job.id} ${job.direction}`;
const isShown = (job) => job.action !== "ls" && !job.dry_run;
const liveJobs = () => state.transfer.jobs.filter(isShown);

// Those under way, then those that ended, the newest first.
function allJobs() {
  const [live, recorded] = [liveJobs(), new Set(history.map(keyOf))];
  const running = live.filter((job) => !job.ended);
  const again = new Set(running.map(keyOf));
  const unrecorded = live.filter((job) => job.ended && !recorded.has(keyOf(job)));
  const ended = new Map([...unrecorded, ...history.filter(isShown)].map((job) => [keyOf(job), job]));
  return [...running, ...[...ended.values()].filter((job) => !again.has(keyOf(job)))];
}

function follow(error) {
  if (error) return;
  const running = liveJobs().filter((job) => !job.ended);
  show("running", running.length > 0 && span("count", running.length));
  const earlier = new Map(samples);
  samples.clear();
  for (const job of running.filter((one) => one.state === "running")) {
    const recent = earlier.get(keyOf(job))?.filter(({ seconds }) => job.seconds - seconds < RATE_SECONDS) ?? [];
    samples.set(keyOf(job), [...recent, { seconds: job.seconds, bytes: job.bytes_done }]);
  }
  const ended = liveJobs().filter((job) => job.ended).map((job) => `${keyOf(job)} ${job.seconds}`);
  const unfinished = running.map(keyOf);
  const before = known;
  known = { ended, unfinished };
  if (before && ended.every((key) => before.ended.includes(key)) &&
      before.unfinished.every((key) => unfinished.includes(key))) return;
  if (before) endListeners.forEach((listener) => listener());
  loadHistory();
}

async function loadHistory() {
  ({ jobs: history } = await call("history", { most: most + 1 }).catch(() => ({ jobs: history })));
  showActivity();
  showJobs();
}

function rateOf(job) {
  const [first] = samples.get(keyOf(job)) ?? [];
  return first && job.seconds > first.seconds ? (job.bytes_done - first.bytes) / (job.seconds - first.seconds) : 0;
}

// A job that failed has no bar: the bytes of a file that failed count as done.
function progress(job) {
  if (job.state === "done") {
    const files = job.files - job.skipped;
    return [
      line("", files || !job.skipped ? `${count(files, "file")}, ${size(job.bytes - job.skipped_bytes)}` : "Nothing to copy"),
      line("quiet", joined(job.skipped && `${job.skipped.toLocaleString()} already there`,
        job.removed && `${job.removed.toLocaleString()} removed`, duration(job.seconds))),
    ];
  }
  if (job.state === "cancelled") return line("quiet", "Cancelled");
  if (job.ended) return line("bad", job.failed ? `${job.failed.toLocaleString()} failed` : "Failed");
  const rate = rateOf(job);
  const wire = job.routes.find((route) => route.active) ?? job.routes.at(-1);
  const isMeasured = job.counted || job.state !== "running";
  return [
    html("progress", {
      class: job.state === "running" ? linkStyle(wire?.link) : "idle", max: job.bytes || 1,
      value: isMeasured && job.bytes_done, "aria-label": "Progress",
    }),
    line("quiet", joined(
      job.state !== "running" && job.state[0].toUpperCase() + job.state.slice(1),
      job.bytes_done > 0 && size(job.bytes_done) + (job.counted ? ` of ${size(job.bytes)}` : ""),
      rate > 0 && speed(rate),
      rate > 0 && job.counted && `${duration(Math.max(job.bytes - job.bytes_done, 0) / rate)} left`)),
  ];
}

const titleOf = (job) => job.name || shown(lastName(job.what) || job.action) +
  (job.source_count > 1 ? ` and ${(job.source_count - 1).toLocaleString()} more` : "");

function whereTo(job) {
  if (job.action === "offload" || job.action === "verify") return job.action;
  if (!job.peer) return `to ${shown(job.destination) || "a folder here"}`;
  if (job.direction !== "out") return `from ${job.peer}`;
  return `to ${job.peer}${job.destination && `:${shown(job.destination)}`}`;
}

async function retry(job) {
  const resume = () => run("resume", [job.id]);
  const { request } = await call("report", { id: job.id });
  if (!request.options.mirror) return resume();
  confirmFirst(`Mirror ${titleOf(job)} again?`, "This runs with no new dry run. Whatever the source lacks by now " +
    "goes to the destination's trash.", "Mirror", resume);
}

async function showReport(job) {
  const { job: latest, notes, repeatable } = await call("report", { id: job.id });
  const facts = [
    ["Job", latest.id], ["State", joined(latest.state, time(latest.ended_at), duration(latest.seconds))],
    ["What", shown(latest.what)], ["Peer", latest.peer], ["Into", shown(latest.destination)],
    ["Files", joined(`${latest.files_done.toLocaleString()} of ${latest.files.toLocaleString()}`,
      latest.skipped && `${latest.skipped} already there`, latest.failed && `${latest.failed} failed`)],
    ...latest.routes.map((wire) => [tag(wire.link), joined(wire.interface, wire.kind === "routed" && "routed",
      wire.tls && "TLS", size(wire.bytes), wire.limited_by && `limited by ${wire.limited_by}`)]),
  ];
  const outcome = latest.verdict || latest.reason;
  dialog({
    title: html("bdi", {}, titleOf(latest)), wide: true,
    verb: repeatable && latest.ended && latest.fault > 0 && "Retry",
    dismiss: "Close", submit: () => retry(latest),
    body: [
      outcome && notice(latest.fault ? "bad" : latest.ended ? "good" : "", shown(outcome)),
      notes.map((note) => html("div", { class: `finding ${note.kind}` },
        html("bdi", {}, shown(note.path)), span("", shown(note.reason)))),
      repeatable && notes.some(({ reason }) => reason.includes("--overwrite")) &&
        notice("", "On this page, copy those files again and choose “Keep both” or “Replace it”."),
      html("dl", {}, facts.filter(([, value]) => value).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    ],
  });
}

function actionsOf(job) {
  const control = (label, work) => button(label, action(work), { "aria-label": `${label} ${titleOf(job)}` });
  const command = (label, name) => control(label, () => run(name, [job.id]));
  const details = button(job.state === "failed" ? "Why?" : "Details", action(() => showReport(job)));
  if (job.ended) return [job.fault > 0 && job.repeatable && control("Retry", () => retry(job)), details];
  const isPaused = job.state === "paused";
  return [job.repeatable && command(isPaused ? "Resume" : "Pause", isPaused ? "resume" : "pause"), command("Cancel", "cancel")];
}

function drawJob(job) {
  const outcome = job.verdict || (job.state !== "cancelled" && job.reason);
  const wires = [...new Set(job.routes.map((route) => route.link))];
  return item(keyOf(job), {
    badge: badge(...(BADGES[job.state] ?? [job.direction === "out" ? "up" : "down", "busy"])),
    title: html("bdi", { title: shown(job.what) }, titleOf(job)),
    lines: [
      line("quiet", wires.map(tag), html("bdi", {}, joined(whereTo(job), time(job.ended_at)))),
      outcome && line(job.fault ? "bad" : job.ended ? "good" : "quiet", shown(outcome)),
    ],
    side: progress(job),
    actions: actionsOf(job),
  });
}

export function showActivity() {
  const jobs = allJobs();
  const first = jobs.slice(0, Math.min(Math.max(jobs.filter((job) => !job.ended).length, RECENT), PAGE));
  show("activity", first.length ? first.map(drawJob)
    : empty("Select files on one side and send them to the other, or drop files from your desktop onto a peer."));
}

function showJobs() {
  const jobs = allJobs();
  const more = () => {
    most += 4 * PAGE;
    loadHistory();
  };
  show("jobs", jobs.length ? jobs.slice(0, most).map(drawJob) : empty("No jobs yet."),
    (jobs.length > most || history.length > most) && button("Show more", more, { class: "more" }));
}

onState(follow);

export default {
  draw() {
    showSchedules();
    showJobs();
  },
};
