// Dialogs, their fields, and short messages.
import { button, byId, html, iconButton, show, span } from "./dom.js";
import { escaped, plain, shown } from "./format.js";
import { refresh } from "./state.js";

const TOAST_MS = 6000;
const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

// A failure stays until it is closed.
export function toast(text, style = "") {
  const note = html("div", { class: `toast ${style}` }, span("", shown(text)),
    iconButton("close", "Dismiss", () => note.remove()));
  byId("toasts").append(note);
  if (!style) setTimeout(() => note.remove(), TOAST_MS);
}

export const tellWarnings = (result) => result?.warnings?.forEach((text) => toast(text, "warn"));

// A click handler that reports how the work went.
export const action = (work) => async () => {
  try {
    tellWarnings(await work());
  } catch (error) {
    toast(error.message, "bad");
  }
  refresh();
};

const labelled = (label, control, hint) =>
  html("label", { class: "field" }, span("", label), control, hint && html("small", {}, hint));
export const input = (name, value = "", attributes = {}) => html("input",
  { name, value: plain(value), "data-given": value, ...VERBATIM, ...attributes });
export const field = (label, name, { value, hint, ...attributes } = {}) =>
  labelled(label, input(name, value, attributes), hint);
export const area = (label, name, { value = "", hint, ...attributes } = {}) =>
  labelled(label, html("textarea", { name, rows: 3, "data-given": value, ...VERBATIM, ...attributes },
    plain(value)), hint);
export const choice = (label, name, choices, chosen) => labelled(label, html("select", { name },
  choices.map(([value, text]) => html("option", { value, selected: value === chosen }, text))));
export const check = (label, name, { hint, ...attributes } = {}) =>
  html("label", { class: "check" }, html("input", { type: "checkbox", name, ...attributes }),
    span("", label, hint && html("small", {}, hint)));
export const notice = (style, ...text) => html("p", { class: `notice ${style}` }, text);

// A field cannot hold every name, such as one that is not UTF-8, so an untouched one gives back what
// it was given.
function valueOf({ type, checked, value, dataset: { given } }) {
  if (type === "checkbox") return checked && value;
  const asShown = given && (type === "textarea" ? plain(given) : plain(given).replace(/[\r\n]/g, ""));
  return given && value === asShown ? given : escaped(value);
}

// The fields' values, escaped for the node.
function reader(form) {
  const all = (name) => [...form.elements].filter((one) => one.name === name).map(valueOf).filter(Boolean);
  const text = (name) => all(name)[0] ?? "";
  return { all, text, has: (name) => all(name).length > 0, lines: (name) => text(name).split(/\r?\n/).filter(Boolean) };
}

// `submit` gets the fields. The dialog shows what it throws, and closes unless it returns false.
export function dialog({ title, body, verb, submit, danger, wide, dismiss = verb ? "Cancel" : "Close" }) {
  const problem = html("p", { class: "notice bad", role: "alert" });
  const confirm = verb && html("button", { type: "submit", class: danger ? "primary danger" : "primary" }, verb);
  const cancel = button(dismiss, () => element.close());
  const id = `dialog-${document.querySelectorAll("dialog").length}`;
  const form = html("form", {}, html("h2", { id }, title),
    html("div", { class: "body" }, body, problem), html("footer", {}, cancel, confirm));
  const element = html("dialog", { class: wide && "wide", "aria-labelledby": id }, form);
  const closing = new AbortController();
  const fields = reader(form);
  const fail = (error) => {
    show(problem, error && shown(error.message));
    if (error) problem.scrollIntoView({ block: "nearest" });
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    fail(null);
    try {
      const result = await submit(fields);
      if (result !== false) element.close();
      tellWarnings(result);
    } catch (error) {
      if (element.open) fail(error);
      else toast(error.message, "bad");
    }
    form.ariaBusy = "false";
    refresh();
  };
  element.onclose = () => {
    closing.abort();
    element.remove();
  };
  document.body.append(element);
  element.showModal();
  (form.querySelector("[autofocus]") ?? (danger || !confirm ? cancel : confirm)).focus();
  return { form, fields, confirm, close: () => element.close(), signal: closing.signal };
}

export const confirmFirst = (title, text, verb, submit) =>
  dialog({ title, body: html("p", {}, text), verb, submit, danger: true });
