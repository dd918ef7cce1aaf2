// Pairing, and the machines that are paired.
import { run } from "./api.js";
import { area, check, confirmFirst, dialog, field, notice, toast } from "./dialog.js";
import { badge, button, byId, empty, html, item, line, show } from "./dom.js";
import { joined, linkStyle, milliseconds, shown, tag } from "./format.js";
import { chosenWire, onState, peerNames, routes, state } from "./state.js";

let onPaired = null;

function showInvitation({ invitation, warnings }) {
  const known = peerNames();
  const text = html("textarea", { readonly: true, rows: 5, class: "code", "aria-label": "The invitation" }, invitation);
  const box = dialog({
    title: "Give this to the other machine", verb: "Copy", dismiss: "Close",
    body: [
      html("p", {}, "On its page, choose Machines, then Join. Or run ", html("code", {}, "fourwire join"),
        " there, and paste it. It works once, for whoever has it first, so keep it private."),
      text, warnings.map((warning) => notice("warn", warning)), notice("", "Waiting for it to join…"),
    ],
    async submit() {
      text.select();
      await navigator.clipboard.writeText(invitation);
      show(box.confirm, "Copied");
      return false;
    },
  });
  onPaired = () => {
    const joiner = peerNames().find((name) => !known.includes(name));
    if (!joiner) return;
    box.close();
    toast(`Paired with ${joiner}.`);
  };
  box.signal.onabort = () => (onPaired = null);
}

export function askToInvite() {
  const joinInstead = () => {
    box.close();
    askToJoin();
  };
  const box = dialog({
    title: "Pair a machine", verb: "Make an invitation",
    body: [
      html("p", {}, "Paired machines can send files to each other's inbox, and reach each other's shares. ",
        "Fourwire must be running on both."),
      field("What to call it", "name", { placeholder: "its own name" }),
      html("details", {}, html("summary", {}, "It is on another network"),
        field("Where it reaches this machine", "at", { placeholder: "host or host:port" })),
      button("I have an invitation from it", joinInstead, { class: "add" }),
    ],
    async submit(fields) {
      const made = await run("invite", [], { name: fields.text("name").trim(), at: fields.text("at").trim() });
      box.close();
      showInvitation(made);
    },
  });
}

function askToJoin() {
  dialog({
    title: "Join a machine", verb: "Join",
    body: [
      area("Its invitation", "invitation", { rows: 5, class: "code", required: true, autofocus: true }),
      field("What to call it", "name", { placeholder: "its own name" }),
      check("Let it introduce its other machines", "introducer", { hint: "It then decides who else is paired with this one." }),
    ],
    async submit(fields) {
      const options = { name: fields.text("name").trim(), introducer: fields.has("introducer") };
      const peer = await run("join", [], options, { input: fields.text("invitation") });
      toast(`Paired with ${peer.name}.`);
      return peer;
    },
  });
}

function drawMachine(peer) {
  const { name } = peer;
  const [wire, route] = [chosenWire(name), routes.get(name)];
  const introducer = state.view.peers.find((other) => other.tls_sha256 === peer.introduced_by);
  const member = state.mesh?.peers.find((other) => other.name === name);
  const remove = () => confirmFirst(`Unpair ${name}?`,
    `Its running jobs end, and it can no longer reach this machine.${peer.introducer ? " The machines that it introduced go too." : ""}`,
    "Unpair", () => run("peer remove", [name]));
  return item(name, {
    badge: badge("machine", wire && `wired ${linkStyle(wire.link)}`),
    title: [name, peer.introducer && html("mark", {}, "introducer"),
      peer.introduced_by && html("mark", {}, `introduced by ${introducer?.name ?? "a peer"}`)],
    lines: [
      route && line(wire ? "quiet" : "bad", shown(route.reason)),
      member?.direct_problem && (!wire || wire.link === "mesh") &&
        line("warn", shown(joined(member.direct_problem, member.direct_advice))),
      line("quiet code", `key ${peer.tls_sha256.slice(0, 16)}`),
    ],
    side: wire && [
      line("", tag(wire.link), joined(wire.kind === "routed" && "routed", wire.link === "mesh" && member?.way)),
      line("quiet", joined(wire.address, milliseconds(wire.rtt_ms))),
    ],
    actions: button("Unpair…", remove, { "aria-label": `Unpair ${name}` }),
  });
}

function draw() {
  const { peers } = state.view;
  show("machines", peers.length ? peers.map(drawMachine)
    : empty("No machine is paired yet. Invite one from here, and join on the other."));
}

byId("invite").onclick = askToInvite;
byId("join").onclick = askToJoin;
onState(() => onPaired?.());

export default { draw };
