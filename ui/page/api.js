// Requests to `fourwire ui`; ui/api.h describes them.

// The token leaves the address at once, so that it is in no bookmark. Unlike a cookie, this store
// is not sent to other ports of 127.0.0.1.
export function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return false;
  localStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname);
  return true;
}

async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const response = await fetch(path, { headers, ...options }).catch((error) => {
    throw options.signal?.aborted ? error : new Error("`fourwire ui` does not answer. Is it still running?");
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

const post = (path, body, signal) =>
  request(path, { method: "POST", body: JSON.stringify(body), signal });

export const get = async (path) => (await request(path)).json();
export const call = async (method, asked = {}) => (await post("call", { method, request: asked })).json();
export const makeFolder = (path) => post("mkdir", { path });
export const sendInput = (id, body, signal) => request(`input?id=${id}`, { method: "POST", body, signal });

// A line that is not JSON is one of the command's warnings.
function parse(line) {
  if (line.startsWith("{")) return JSON.parse(line);
  return { event: "said", text: line.replace(/^fourwire: /, "") };
}

async function readLines(response, take) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done;) {
    const lines = part.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line) take(parse(line));
  }
}

export const listFolder = async (path, take, signal) => readLines(await post("list", { path }, signal), take);

// Runs `fourwire COMMAND --json`. Gives its last result, with its `warnings`, or throws its error,
// which has both and the exit `code`. Events, and results before the last, go to `take` as they come.
export async function run(command, args = [], options = {}, { take, signal, input, size } = {}) {
  const given = Object.entries(options).filter(([, value]) => value === true || value?.length);
  const body = { command, arguments: args, options: Object.fromEntries(given), input, size };
  const warnings = [];
  let [result, code] = [{}, null];
  await readLines(await post("run", body, signal), (line) => {
    if (line.event === "exit") code = line.code;
    else if (line.event === "said") warnings.push(line.text);
    else if (!line.event) result = line;
    take?.(line);
  });
  if (code === 0) return { ...result, warnings };
  const reason = result.error || result.errors?.at(-1)?.reason || warnings.at(-1);
  throw Object.assign(new Error(reason || `\`fourwire ${command}\` was stopped`), { result, warnings, code });
}
