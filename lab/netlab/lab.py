"""A lab owns hosts, nodes and a scratch folder. It has no global names, so labs coexist."""

import os
import shlex
import tempfile
from collections import Counter
from pathlib import Path
from typing import Optional, Sequence

from .delay import LongWire, build_line
from .host import Host
from .keeper import Keeper
from .node import PORTABLE, Node
from .tailnet import Tailnet, find_program
from .util import LabError, need
from .wire import STEMS, TITLES, End, Wire


class Lab:
    def __init__(self, parent: Optional[Path] = None) -> None:
        """The scratch folder is made in `parent`, by default the system's temporary folder."""
        for program in ("unshare", "nsenter", "ip"):
            need(program)
        self.hosts: list[Host] = []
        self.nodes: list[Node] = []
        self._interfaces: Counter[tuple[Host, str]] = Counter()
        self._subnets = 0
        self._is_root = os.geteuid() == 0
        self.folder = Path(tempfile.mkdtemp(prefix="fw-", dir=parent))
        # After a kill the hosts' processes may still be writing, hence the second try.
        remove = f"rm -rf {shlex.quote(str(self.folder))}"
        try:
            self._keeper = Keeper([] if self._is_root else ["unshare", "-r"],
                                  cleanup=f"{remove} || {{ sleep 1; {remove}; }}")
        except LabError:
            self.folder.rmdir()
            raise

    def host(self, name: str) -> Host:
        self.hosts.append(Host(name, None if self._is_root else self._keeper.pid))
        if PORTABLE:  # a Mac does not forward, and a new namespace may inherit that it does
            self.hosts[-1].sysctl("net.ipv4.ip_forward", 0)
        return self.hosts[-1]

    def _interface(self, host: Host, stem: str) -> str:
        self._interfaces[host, stem] += 1
        return f"{stem}{self._interfaces[host, stem] - 1}"

    def _subnet(self) -> str:
        self._subnets += 1
        return f"10.77.{self._subnets}"

    def wire(self, a: Host, b: Host, kind: str = "ethernet", *, b_kind: Optional[str] = None,
             addresses: Optional[Sequence[Sequence[str]]] = None, ipv6: bool = True) -> Wire:
        """Joins two hosts by "thunderbolt" (tb0), "ethernet" (eth0) or "wifi" (wlan0).

        `addresses` has a list for each end; by default the nth wire is 10.77.n.1 and 10.77.n.2.
        """
        return Wire(*self._ends((a, b), (kind, b_kind or kind), addresses, ipv6))

    def long_wire(self, a: Host, b: Host, rtt_ms: float, jitter_ms: float = 0, *,
                  kind: str = "ethernet", addresses: Optional[Sequence[Sequence[str]]] = None,
                  ipv6: bool = True) -> LongWire:
        """As wire(), with a round trip that LongWire.delay() can change."""
        near, far = self._ends((a, b), (kind, kind), addresses, ipv6)
        return LongWire(near, far, build_line(self.folder), rtt_ms, jitter_ms)

    def _ends(self, hosts: Sequence[Host], kinds: Sequence[str],
              addresses: Optional[Sequence[Sequence[str]]], ipv6: bool) -> list[End]:
        if addresses is None:
            subnet = self._subnet()
            addresses = [f"{subnet}.1/24"], [f"{subnet}.2/24"]
        return [End(host, self._interface(host, STEMS[kind]), own, TITLES[kind], ipv6)
                for host, kind, own in zip(hosts, kinds, addresses)]

    def switch(self) -> Host:
        """A host with one bridge, for attach()."""
        switch = self.host("switch")
        switch.ip("link add br0 type bridge mcast_snooping 0", "link set br0 addrgenmode none",
                  "link set br0 up")
        return switch

    def attach(self, host: Host, switch: Host, kind: str, *addresses: str,
               ipv6: bool = True) -> Wire:
        """Plugs a host into a switch. The wire's `a` end is the host's."""
        end = End(host, self._interface(host, STEMS[kind]), addresses, TITLES[kind], ipv6)
        return self._patch(end, switch)

    def _patch(self, end: End, switch: Host) -> Wire:
        return Wire(end, End(switch, self._interface(switch, "port"), ipv6=False, bridge="br0"))

    def tailnet(self, *hosts: Host) -> Tailnet:
        """Its packets travel over wan0, which stands for the internet and which nodes ignore."""
        find_program()
        internet = self.switch()
        return Tailnet([self._patch(End(host, "wan0", [f"198.51.100.{n}/24"], ipv6=False), internet)
                        for n, host in enumerate(hosts, 1)])

    def node(self, host: Host, name: Optional[str] = None, config: str = "", *,
             root: bool = False) -> Node:
        """A node after `init`, not yet up. It runs as an ordinary user unless `root` is set."""
        node = self.blank_node(host, name, root=root)
        node.run("init", "--name", node.name)
        node.configure(f"[links]\nwan0 = ignore\n{config}")
        return node

    def blank_node(self, host: Host, name: Optional[str] = None, *, root: bool = False) -> Node:
        """A node whose home does not exist yet."""
        node = Node(host, name or host.name, self.folder / f"n{len(self.nodes)}", root)
        self.nodes.append(node)
        return node

    def stop_nodes(self) -> list[str]:
        """Stops every node, and returns each unexpected restart and sanitizer report."""
        troubles = []
        for node in self.nodes:
            try:
                if (node.home / "run").exists():
                    node.down()
            except LabError as error:
                troubles.append(str(error))
        return troubles + [report for node in self.nodes for report in node.sanitizer_reports()]

    def close(self) -> None:
        for host in reversed(self.hosts):
            host.close()
        self._keeper.close()

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
