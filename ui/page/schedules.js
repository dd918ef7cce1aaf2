// The [job] sections of the config.
import { call, get, run } from "./api.js";
import { previewMirror } from "./copy.js";
import { action, area, check, confirmFirst, dialog, field, notice } from "./dialog.js";
import { badge, button, byId, empty, html, item, line, show } from "./dom.js";
import { joined, lastName, shown, time } from "./format.js";
import { state } from "./state.js";

const EDITED = ["from", "to", "every", "at", "watch", "mirror", "exclude"];

const isYes = (values) => /^(yes|true|on|1)$/i.test(values?.at(-1) ?? "");
const schedules = () => state.schedules.schedules;

function valuesOf(settings) {
  const values = Object.create(null);
  for (const { key, value } of settings) (values[key.toLowerCase()] ??= []).push(value);
  return values;
}

// The order of a job's lines matters to its patterns, so each edited line keeps its place.
function merged(settings, edited) {
  const left = Object.fromEntries(EDITED.map((key) => [key, [...edited[key]]]));
  const kept = settings.flatMap(({ key, value }) => EDITED.includes(key.toLowerCase())
    ? left[key.toLowerCase()].splice(0, 1).map((text) => ({ key, value: text })) : [{ key, value }]);
  return [...kept, ...EDITED.flatMap((key) => left[key].map((value) => ({ key, value })))];
}

async function save(name, settings) {
  await call("edit_schedule", { name, settings });
  return run("reload");
}

async function previewFirstRun(name, { from, to, exclude }, start) {
  const [home] = await get("places");
  const ends = [...from, ...to].map((end) => end.trim().replace(/^~(?=\/)/, () => home.path));
  previewMirror({
    title: `The next run of ${shown(name)}`, verb: "Save", from: shown(from.join(", ")), to: shown(to[0]),
    dryRun: (options, how) => run("send", ends, options, how), start, exclude,
  });
}

// `values` has a list for each key. `old` is the job that is being changed, if any.
export function askToSchedule(values, old) {
  const suggested = lastName(values.from?.[0] ?? "").replace(/[^\w-]+/g, "-").slice(0, 32);
  const others = old?.settings.filter(({ key }) => !EDITED.includes(key.toLowerCase())) ?? [];
  const text = (key) => values[key]?.join(", ");
  const box = dialog({
    title: old ? `Change ${old.name}` : "New scheduled job", verb: "Save",
    body: [
      !old && field("Name", "name", { value: suggested, required: true, autofocus: true, maxlength: 32 }),
      area("From", "from", { value: values.from?.join("\n"), rows: 2, required: true, placeholder: "/srv/photos" }),
      field("To", "to", { value: text("to"), required: true, placeholder: "nas:backups" }),
      html("div", { class: "pair" },
        field("Every", "every", { value: text("every"), placeholder: "1h" }),
        field("At", "at", { value: text("at"), placeholder: "03:00" })),
      check("Whenever the source changes", "watch", { checked: isYes(values.watch) }),
      check("Mirror", "mirror", {
        checked: isYes(values.mirror), hint: "What the source lacks goes to the destination's trash, at every run.",
      }),
      area("Leave out", "exclude", { value: values.exclude?.join("\n"), rows: 2, hint: "One pattern a line." }),
      others.length > 0 && notice("", `Kept as the config has them: ${shown(others.map(({ key }) => key).join(", "))}.`),
    ],
    async submit(fields) {
      const name = old?.name ?? fields.text("name").trim();
      if (!old && schedules().some((job) => job.name.toLowerCase() === name.toLowerCase()))
        throw new Error(`There is a job called ${name} already.`);
      const edited = Object.fromEntries(EDITED.map((key) => [key, fields.lines(key)]));
      for (const key of ["watch", "mirror"]) edited[key] = fields.has(key) ? ["yes"] : [];
      const finish = async () => {
        const result = await save(name, merged(old?.settings ?? [], edited));
        box.close();
        location.hash = "jobs";
        return result;
      };
      const isAsBefore = isYes(values.mirror) &&
        ["from", "to", "exclude"].every((key) => String(edited[key]) === String(values[key] ?? []));
      if (!fields.has("mirror") || isAsBefore) return finish();
      await previewFirstRun(name, edited, finish);
      return false;
    },
  });
}

function drawSchedule(job) {
  const { name, record } = job;
  const values = valuesOf(job.settings);
  const isPaused = job.state === "paused";
  const when = joined(values.every && `every ${values.every}`, values.at && `at ${values.at}`, job.watched && "on change");
  const command = (label, verb) => button(label, action(() => run(verb, [name])), { "aria-label": `${label} ${name}` });
  const remove = () => confirmFirst(`Delete ${name}?`, "It runs no more. Its copies stay.", "Delete", () => save(name, []));
  return item(name, {
    badge: isPaused ? badge("pause") : record.failures ? badge("alert", "bad") : badge("clock", job.id && "busy"),
    title: name,
    lines: [
      line("quiet", html("bdi", {}, shown(`${values.from?.join(", ")} → ${values.to}`))),
      line("quiet", shown(joined(isYes(values.mirror) && "mirror", when || "only by hand"))),
      record.failures > 0 && line("bad", shown(record.reason)),
      job.warning && line("warn", shown(job.warning)),
    ],
    side: [
      line("", record.last_success ? `Last success ${time(record.last_success)}` : "No success yet"),
      line("quiet", job.state !== "idle" ? job.state : job.next_run > 0 && `next ${time(job.next_run)}`),
    ],
    actions: [
      command("Run now", "run"), isPaused ? command("Resume", "resume") : command("Pause", "pause"),
      button("Edit…", () => askToSchedule(values, job)), button("Delete…", remove),
    ],
  });
}

export function showSchedules() {
  const problem = state.schedules.store_problem;
  show("schedules", problem && notice("bad", shown(problem)), schedules().length ? schedules().map(drawSchedule)
    : empty("A scheduled job copies a folder every so often, or whenever it changes."));
}

byId("new-schedule").onclick = () => askToSchedule({});
