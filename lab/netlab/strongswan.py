"""strongSwan as a foreign router, with its ESP in userspace (kernel-libipsec).

    edge = StrongSwan(lab, lab.host("edge"))
    wire = lab.wire(host, edge.host)
    node = mesh.node(host, config=edge.router_section(wire.b.address))
    edge.start().accept(node)
    mesh.up(node, only=["mesh"])
    edge.wait_up()
"""

import os
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Optional

from .host import Host
from .mesh import PORT as MESH_PORT
from .ml_kem import newer_tree
from .node import PEERS, Node
from .util import Unavailable, Word, need, wait_for

if TYPE_CHECKING:
    from .lab import Lab

CHARON = "/usr/lib/ipsec/charon"
INTERFACE = "ipsec0"
PORT = 4500
EVERYTHING = "0.0.0.0/0,::/0"
PLUGINS = "random nonce openssl kdf pem pkcs1 pkcs8 pubkey x509"


def daemon_conf(log: Word, settings: str = "", userspace: bool = True,
                plugins: str = PLUGINS) -> str:
    """strongswan.conf. `settings` is lines for its charon section, and overrides those here."""
    return f"""
        swanctl {{ load = {PLUGINS}
        }}
        charon {{
            load = {plugins} {'kernel-libipsec' * userspace} kernel-netlink socket-default vici
            # Behind the main table, so that its default route hides no other.
            routing_table_prio = 40000
            retransmit_timeout = 0.5
            retransmit_base = 1.4
            retransmit_tries = 9
            plugins {{ kernel-libipsec {{ allow_peer_ts = yes
            }} }}
            filelog {{ lab {{
                path = {log!s}
                default = 1
                time_format = %T
                time_add_ms = yes
                flush_line = yes
            }} }}
            {settings}
        }}\n"""


def connection_conf(name: str, own_key: Word, peer_key: Word, address: Optional[str] = None, *,
                    port: int = MESH_PORT, local_id: Optional[str] = None,
                    remote_id: Optional[str] = None, ike: str = "aes256gcm16-prfsha256-x25519",
                    esp: str = "aes256gcm16", local_ts: str = EVERYTHING,
                    remote_ts: str = EVERYTHING, options: str = "", child_options: str = "") -> str:
    """A connection and its child for swanctl.conf, both called `name`.

    The keys are paths of public keys. Without `address` it only answers. An identity is
    strongSwan's spelling, and by default the key id.
    """
    def end(key: Word, identity: Optional[str]) -> str:
        return f"auth = pubkey\npubkeys = {key!s}\n" + (f'id = "{identity}"\n' if identity else "")
    return f"""
        connections {{ {name} {{
            version = 2
            remote_addrs = {address or '%any'}
            local_port = {PORT}
            remote_port = {port}
            encap = yes
            mobike = no
            proposals = {ike}
            {options}
            local {{ {end(own_key, local_id)} }}
            remote {{ {end(peer_key, remote_id)} }}
            children {{ {name} {{
                local_ts = {local_ts}
                remote_ts = {remote_ts}
                esp_proposals = {esp}
                {child_options}
            }} }}
        }} }}\n"""


def _section(lines: Iterator[str]) -> dict[str, Any]:
    """Reads swanctl's --pretty form up to the closing brace."""
    found: dict[str, Any] = {}
    for line in lines:
        key, _, value = line.partition(" = ")
        if line == "}":
            break
        if value == "[":
            found[key] = list(iter(lambda: next(lines), "]"))
        elif not value and line.endswith("{"):
            found[line[:-1].strip()] = _section(lines)
        else:
            found[key] = value
    return found


class StrongSwan:
    def __init__(self, lab: "Lab", host: Host, settings: str = "", *, six: bool = False) -> None:
        """Makes its key and its folder. One host has room for one.

        With `six` it is strongSwan 6 with ML-KEM, from scripts/peers, and not the installed one.
        """
        need("swanctl")
        if not os.path.exists("/usr/lib/ipsec/plugins/libstrongswan-kernel-libipsec.so"):
            raise Unavailable("strongSwan's kernel-libipsec plugin is not installed")
        need(CHARON)
        self._charon, self._swanctl = CHARON, "swanctl"
        if six:
            host.run("mount", "--bind", newer_tree() / "usr/lib/ipsec", "/usr/lib/ipsec")
            self._charon, self._swanctl = str(PEERS / "bin/charon"), str(PEERS / "bin/swanctl")
        self.host, self.name = host, host.name
        self.folder = lab.folder / f"strongswan-{host.pid}"
        (self.folder / "private").mkdir(parents=True)
        self.public_key = self.folder / "public.pem"
        self.log_file = self.folder / "charon.log"
        self.process: Optional["subprocess.Popen[Any]"] = None
        self._connections: dict[str, str] = {}
        self._env = {"STRONGSWAN_CONF": str(self.folder / "strongswan.conf"),
                     "SWANCTL_DIR": str(self.folder)}
        Path(self._env["STRONGSWAN_CONF"]).write_text(
            daemon_conf(self.log_file, settings, plugins=PLUGINS + " ml" * six))
        private = self.folder / "private" / "key.pem"
        subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", private], check=True)
        subprocess.run(["openssl", "pkey", "-in", private, "-pubout", "-out", self.public_key],
                       check=True)

    def router_section(self, address: Optional[str] = None, lines: str = "") -> str:
        """What a node's config needs. Without `address` the node only answers."""
        host = f"[{address}]" if address and ":" in address else address
        endpoint = f"endpoint = {host}:{PORT}\n" if address else ""
        return f"[router {self.name}]\n{endpoint}public_key = {self.public_key}\n{lines}\n"

    def start(self) -> "StrongSwan":
        """Returns when it listens, with the connections that it had before."""
        with open(self.log_file, "ab") as log:
            self.process = self.host.spawn(self._charon, env=self._env, stdout=log, stderr=log)
        wait_for(lambda: not self.swanctl("--stats", check=False).returncode, "charon to start", 30)
        if self._connections:
            self._load()
        return self

    def crash(self) -> None:
        assert self.process
        self.process.kill()
        self.process.wait()
        self.host.path(Path("/run/charon.pid")).unlink(missing_ok=True)

    def swanctl(self, *args: Word, check: bool = True) -> "subprocess.CompletedProcess[str]":
        return self.host.run(self._swanctl, *args, env=self._env, check=check)

    def _load(self) -> None:
        (self.folder / "swanctl.conf").write_text("".join(self._connections.values()))
        self.swanctl("--load-all", "--noprompt")

    def connect(self, name: str, peer_key: Path, address: Optional[str] = None,
                **options: Any) -> None:
        """Adds or replaces a connection. `options` are those of connection_conf()."""
        self._connections[name] = connection_conf(name, self.public_key, peer_key, address,
                                                  **options)
        self._load()

    def accept(self, node: Node, address: Optional[str] = None, **options: Any) -> None:
        """connect() for a node, which need not be up. The connection has the node's name."""
        key = self.folder / f"peer-{node.name}.pem"
        key.write_text(node.run("mesh", "key").out)
        self.connect(node.name, key, address, **options)

    def initiate(self, name: str, check: bool = True) -> str:
        """Dials, and returns what it logged by the time that the child was up or had failed."""
        return self.swanctl("--initiate", "--child", name, "--timeout", 30, check=check).stdout

    def sas(self) -> list[dict[str, Any]]:
        """Its IKE SAs as `swanctl --list-sas` gives them, with "name" and "children" added."""
        lines = (line.strip() for line in self.swanctl("--list-sas", "--pretty").stdout.split("\n"))
        events = [_section(lines) for line in lines if line == "list-sa event {"]
        return [{**sa, "name": name, "children": list(sa.get("child-sas", {}).values())}
                for event in events for name, sa in event.items()]

    def wait_up(self, count: int = 1, timeout: float = 30) -> list[dict[str, Any]]:
        """Waits until it has just `count` IKE SAs, each with an installed child."""
        def check() -> Optional[list[dict[str, Any]]]:
            sas = self.sas()
            up = all(any(child["state"] == "INSTALLED" for child in sa["children"]) for sa in sas)
            return sas if up and len(sas) == count else None
        return wait_for(check, f"{self.name} to have {count} tunnel(s)", timeout, every=0.1)

    def wait_down(self, timeout: float = 30) -> None:
        wait_for(lambda: not self.sas(), f"{self.name} to have no IKE SA", timeout, every=0.1)

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")
