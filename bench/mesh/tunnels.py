"""The contenders. Each joins hosts of its own over IPv4, and carries IPv6 with an MTU of 1400."""

import os
import subprocess
from dataclasses import dataclass, field
from typing import Callable, Optional

from netlab import Host, Lab, LabError, Mesh, Unavailable, Wire, wait_for
from netlab.node import PEERS
from netlab.ping import Pinger
from netlab.strongswan import PORT as STRONGSWAN_PORT
from netlab.strongswan import StrongSwan
from netlab.util import need

MTU = 1400
NEAR, FAR = "fd77::1", "fd77::2"
PORT = 4500

# The kernel opens ESP in UDP only on a socket that asks for it (UDP_ENCAP, UDP_ENCAP_ESPINUDP).
HOLD_ESP_PORT = f"""import signal, socket
port = socket.socket(type=socket.SOCK_DGRAM)
port.setsockopt(socket.IPPROTO_UDP, 100, 2)
port.bind(("", {PORT}))
signal.pause()"""


@dataclass
class Tunnel:
    near: Host
    far: Host
    address: str  # the far end's, inside
    wires: list[Wire]
    pids: list[int] = field(default_factory=list)
    note: str = ""

    def wait(self) -> "Tunnel":
        with Pinger(self.near, self.address) as pinger:
            if not pinger.first_answer(timeout=30):
                raise LabError("the tunnel carries nothing")
        return self


def _wired(lab: Lab) -> Tunnel:
    near, far = lab.host("near"), lab.host("far")
    return Tunnel(near, far, FAR, [lab.wire(near, far, ipv6=False)])


def _raise(tunnel: Tunnel, interface: str) -> Tunnel:
    for host, address in ((tunnel.near, NEAR), (tunnel.far, FAR)):
        host.ip(f"link set {interface} mtu {MTU} up", f"addr add {address}/64 dev {interface}")
    return tunnel.wait()


def bare(lab: Lab) -> Tunnel:
    tunnel = _wired(lab)
    return _raise(tunnel, tunnel.wires[0].interface)


def _chain(lab: Lab, names: str, policy: str = "") -> Tunnel:
    """Nodes in a row, each paired only with its neighbours. `policy` is for both ends."""
    mesh = Mesh(lab)
    nodes = [mesh.node(name, mesh="exit = true" if policy else "") for name in names]
    wires = [lab.wire(a.host, b.host, ipv6=False) for a, b in zip(nodes, nodes[1:])]
    mesh.pair(*nodes)
    near, far = nodes[0], nodes[-1]
    for node, other in ((near, far), (far, near)) if policy else ():
        node.configure(f"[policy bench]\nto = {mesh.address(other)}/128\n{policy}\n"
                       f"exit = {other.name}\n")
    mesh.up(*nodes, only=["mesh"])
    for node, other in ((near, far), (far, near)):
        mesh.wait(node, other)
    return Tunnel(near.host, far.host, mesh.address(far), wires, [n.pid("mesh") for n in nodes],
                  near.json("mesh", "status").get("offloads", "")).wait()


def direct(lab: Lab) -> Tunnel:
    return _chain(lab, "ab")


def relayed(lab: Lab) -> Tunnel:
    return _chain(lab, "abc")


def steered(lab: Lab) -> Tunnel:
    return _chain(lab, "abc", "via = b")


def _configure_wireguard(tunnel: Tunnel) -> Tunnel:
    need("wg")
    wire = tunnel.wires[0]
    secrets = [end.host.run("wg", "genkey").stdout for end in wire.ends]
    for end, other, secret, theirs in zip(wire.ends, wire.ends[::-1], secrets, secrets[::-1]):
        key = end.host.run("wg", "pubkey", input=theirs).stdout
        wait_for(lambda: not end.host.run("wg", "show", "wg0", check=False).returncode, "wg0")
        end.host.run("sh", "-c", "cat > /run/wg.conf && wg setconf wg0 /run/wg.conf",
                     input=f"[Interface]\nPrivateKey = {secret}ListenPort = {PORT}\n"
                           f"[Peer]\nPublicKey = {key}AllowedIPs = fd77::/64\n"
                           f"Endpoint = {other.address}:{PORT}\n")
    return _raise(tunnel, "wg0")


def wireguard_go(lab: Lab) -> Tunnel:
    """Never the installed one, which may be too old to have the offloads."""
    tunnel = _wired(lab)
    for host in (tunnel.near, tunnel.far):
        tunnel.pids.append(host.spawn(
            need(str(PEERS / "bin/wireguard-go")), "-f", "wg0", env={"LOG_LEVEL": "silent"},
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True).pid)
    packages = (PEERS / "wireguard-go/versions").read_text().split()
    tunnel.note = packages[packages.index("wireguard-go") + 1]
    return _configure_wireguard(tunnel)


def _kernel_has(host: Host, what: str, command: str) -> None:
    done = host.run("ip", *command.split(), check=False)
    if done.returncode:
        raise Unavailable(f"this kernel has no {what} ({' '.join(done.stderr.split())})")


def kernel_wireguard(lab: Lab) -> Tunnel:
    tunnel = _wired(lab)
    for host in (tunnel.near, tunnel.far):
        _kernel_has(host, "WireGuard", "link add wg0 type wireguard")
    return _configure_wireguard(tunnel)


def kernel_xfrm(lab: Lab) -> Tunnel:
    """ESP in UDP with AES-256-GCM, as the mesh has it, but keyed by hand."""
    tunnel = _wired(lab)
    wire, keys = tunnel.wires[0], [os.urandom(36).hex() for _ in range(2)]
    ways = [f"src {a.address} dst {b.address} proto esp" for a, b in (wire.ends, wire.ends[::-1])]
    for n, end in enumerate(wire.ends):
        for spi, (way, key) in enumerate(zip(ways, keys), 256):
            _kernel_has(end.host, "ESP",
                        f"xfrm state add {way} spi {spi} mode tunnel if_id 1 flag af-unspec "
                        f"replay-window 4096 aead rfc4106(gcm(aes)) 0x{key} 128 "
                        f"encap espinudp {PORT} {PORT} 0.0.0.0")
        _kernel_has(end.host, "xfrm interfaces", "link add xfrm0 type xfrm if_id 1")
        end.host.ip(*(f"xfrm policy add src ::/0 dst ::/0 dir {direction} if_id 1 "
                      f"tmpl {way} mode tunnel"
                      for direction, way in (("out", ways[n]), ("in", ways[1 - n]))))
        end.host.spawn("/usr/bin/python3", "-c", HOLD_ESP_PORT)
    return _raise(tunnel, "xfrm0")


def strongswan(lab: Lab) -> Tunnel:
    tunnel = _wired(lab)
    wire = tunnel.wires[0]
    near, far = (StrongSwan(lab, end.host) for end in wire.ends)
    for own, other, inner, way in ((near, far, (NEAR, FAR), wire.b),
                                   (far, near, (FAR, NEAR), wire.a)):
        own.host.ip(f"addr add {inner[0]}/128 dev lo")
        own.start().connect("bench", other.public_key, way.address, port=STRONGSWAN_PORT,
                            local_ts=inner[0], remote_ts=inner[1])
        own.host.ip(f"link set ipsec0 mtu {MTU}")
    near.initiate("bench")
    tunnel.note = near.swanctl("--version", "--daemon").stdout.split()[1]
    return tunnel.wait()


MAKERS: dict[str, tuple[str, Callable[[Lab], Tunnel]]] = {
    "mesh": ("Fourwire", direct),
    "wireguard-go": ("wireguard-go", wireguard_go),
    "strongswan": ("strongSwan, userspace", strongswan),
    "wireguard": ("kernel WireGuard", kernel_wireguard),
    "xfrm": ("kernel xfrm", kernel_xfrm),
    "bare": ("bare link", bare),
}


def make(lab: Lab, name: str) -> Optional[Tunnel]:
    """Prints a line of the conditions. None if this machine cannot have that tunnel."""
    title, maker = MAKERS[name]
    try:
        tunnel = maker(lab)
    except Unavailable as error:
        print(f"- {title} was not run: {error}")
        return None
    if tunnel.note:
        print(f"- {title}: {tunnel.note}", flush=True)
    return tunnel
