"""A real Linux kernel, k, as a node over its own ESP, with SRv6 in both directions.

    a - b       Each has a tunnel to the other two.
     \\ /
      k - outside, in a VRF

One test, since booting k is most of the time.
"""

import os
import re
import socket
import subprocess
import threading
from types import SimpleNamespace

import pytest

from netlab import wait_for
from netlab.guest import Guest
from netlab.strongswan import CHARON, PORT, connection_conf
from netlab.util import family_of

K4, K6, END, DT46 = "10.99.0.9", "2001:db8:e::1", "2001:db8:e::e", "2001:db8:e::d46"
FAR4, FAR6 = "198.51.100.1", "2001:db8:7::1"
OUTSIDE = ["198.51.100.0/24", "2001:db8:7::/48"]
ADD_END = f"ip route add {END} encap seg6local action End count dev eth0"
ADD_DT46 = f"ip route add {DT46} encap seg6local action End.DT46 vrftable 7 count dev outside"


def sid(net, node, role):
    return net.mesh.address(node).removesuffix("1") + role


def boot(mesh):
    lab = mesh.lab
    switch = lab.switch()
    key, public = lab.folder / "k.key", lab.folder / "k.pem"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)
    subprocess.run(["openssl", "pkey", "-in", key, "-pubout", "-out", public], check=True)
    router = (f"[router k]\nendpoint = 10.77.0.9:{PORT}\npublic_key = {public}\n"
              f"routes = {K4}, 2001:db8:e::/48\n")
    a, b = nodes = [mesh.node(name, f"address = 10.99.0.{n}", router)
                    for n, name in enumerate("ab", 1)]
    files = {"/etc/swanctl/private/k.pem": key.read_text(), "/k.pem": public.read_text(),
             "/etc/swanctl/swanctl.conf": ""}
    for n, node in enumerate(nodes, 1):
        lab.attach(node.host, switch, "ethernet", f"10.77.0.{n}/24", ipv6=False)
        files[f"/{node.name}.pem"] = node.run("mesh", "key").out
        files["/etc/swanctl/swanctl.conf"] += connection_conf(
            node.name, "/k.pem", f"/{node.name}.pem", f"10.77.0.{n}",
            options=f"if_id_in = {n}\nif_id_out = {n}")
    k = Guest(lab, switch, 2, files)
    switch.ip("link set tap0 master br0", f"addr add {FAR4}/24 dev tap1",
              f"addr add {FAR6}/64 dev tap1", "route add 10.99.0.0/24 via 198.51.100.2",
              "route add fdf4::/16 via 2001:db8:7::2")
    mesh.pair(a, b)
    net = SimpleNamespace(mesh=mesh, a=a, b=b, k=k, outside=switch, plain=a.config.read_text())

    k.run("sysctl -w net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.vrf.strict_mode=1"
          " net.ipv6.conf.default.accept_dad=0 net.ipv6.conf.eth1.accept_dad=0",
          "ip link set lo up", "ip link set eth0 up", "ip addr add 10.77.0.9/24 dev eth0",
          f"ip addr add {K4} dev lo", f"ip addr add {K6} dev lo", f"ip sr tunsrc set {K6}",
          f"({CHARON} >/dev/null 2>&1 &)")
    k.run("ip link add outside up type vrf table 7", "ip link set eth1 master outside up",
          "ip addr add 198.51.100.2/24 dev eth1", "ip addr add 2001:db8:7::2/64 dev eth1",
          ADD_END, ADD_DT46)
    for n, node in enumerate(nodes, 1):
        prefix = f"{sid(net, node, '')}/64 dev to-{node.name}"
        k.run(f"ip link add to-{node.name} up mtu 1400 type xfrm if_id {n}",
              f"ip route add 10.99.0.{n} dev to-{node.name}", f"ip route add {prefix}",
              f"ip route add {prefix} table 7")
    wait_for(lambda: "charon.vici" in k.run("ls /var/run"), "charon to start", 90, every=0.2)
    k.run("swanctl --load-all")
    mesh.up(a, b, only=["mesh"])
    for node in nodes:
        mesh.wait(node, "k", timeout=90)
    mesh.wait(a, b)
    return net


def steer(net, prefixes, via, exit):
    net.a.config.write_text(net.plain + "".join(
        f"[policy p{n}]\nto = {to}\nvia = {via}\nexit = {exit}\n" for n, to in enumerate(prefixes)))
    net.a.reload()


def acted_on(net, address):
    """How many packets the kernel's SID has taken."""
    shown = net.k.run(f"ip -s -6 route show {address}")
    assert "errors 0" in shown
    return int(re.search(r"packets (\d+)", shown)[1])


def upload(source, target, address):
    data, arrived = os.urandom(200_000), []
    with target.socket(family_of(address)) as listener, source.socket(family_of(address)) as near:
        listener.bind((address, 0))
        listener.listen()
        near.settimeout(60)
        near.connect(listener.getsockname())
        with listener.accept()[0] as far, far.makefile("rb") as stream:
            far.settimeout(60)
            reader = threading.Thread(target=lambda: arrived.append(stream.read(len(data))))
            reader.start()
            near.sendall(data)
            reader.join()
    assert arrived == [data]


def check_esp(net):
    for address, size in [(K4, 1372), (K6, 1352)]:
        net.mesh.wait_ping(net.a, address, size=size)
        net.mesh.wait_ping(net.b, address, size=size)
    states = net.k.run("ip xfrm state")
    assert states.count("rfc4106(gcm(aes))") >= 4 and "espinudp" in states


def check_its_end(net):
    """Eight segments, of which the kernel takes four; full-size packets pass it in fragments."""
    mesh, a = net.mesh, net.a
    targets = {"10.99.0.2": 1372, mesh.address(net.b): 1352}
    steer(net, targets, f"{END}, b, {END}, a, {END}, b, {END}", "b")
    for address, size in targets.items():
        before = acted_on(net, END)
        mesh.wait_ping(a, address, size=size)
        assert acted_on(net, END) >= before + 2 * 4
        upload(a.host, net.b.host, address)

    def trace_without_gaps():
        names = [hop["name"] for hop in a.json("mesh", "trace", "b", code=None)["hops"]]
        return all(names) and names
    assert wait_for(trace_without_gaps, "a trace", 60) == ["k", "b", K6, "a", K6, "b", K6, "b"]

    net.k.run(f"ip route del {END}")
    for address in targets:
        assert not mesh.ping(a, address)
    net.k.run(ADD_END)
    mesh.wait_ping(a, net.b)


def answer_through(net, mode, *segments):
    for to in ("10.99.0.1", net.mesh.address(net.a)):
        net.k.run(f"ip route replace {to} table 7 encap seg6 mode {mode} "
                  f"segs {','.join(segments)} dev to-b")


def check_its_exit_and_its_headers(net):
    """Out through our End and its End.DT46; back in its headers, through our End and End.DT46."""
    mesh, a, b = net.mesh, net.a, net.b
    steer(net, OUTSIDE, "b", DT46)
    for mode in ("encap", "encap.red"):
        answer_through(net, mode, sid(net, b, "e"), sid(net, a, "d46"))
        for far in (FAR4, FAR6):
            before = acted_on(net, DT46)
            mesh.wait_ping(a, far)
            assert acted_on(net, DT46) > before
            upload(a.host, net.outside, far)

    # It would not reassemble the outer packet, so the inner one has to give.
    for far in (FAR4, FAR6):
        with net.outside.socket(family_of(far), socket.SOCK_DGRAM) as listener, \
                a.host.socket(family_of(far), socket.SOCK_DGRAM) as sender:
            listener.bind((far, 0))
            sender.setsockopt(socket.IPPROTO_IP, 10, 0)  # IP_MTU_DISCOVER: no DF
            sender.connect(listener.getsockname())
            data = os.urandom(1350)
            sender.send(data)
            if far == FAR6:
                with pytest.raises(OSError, match="Message too long"):
                    sender.recv(1)
                sender.send(data)
            assert listener.recv(2000) == data

    # The same headers with the SIDs in the wrong roles, and then with its exit gone.
    def malformed():
        return {row["name"]: row["count"] for row in b.json("mesh", "status")["drops"]}["malformed"]
    assert not malformed()
    answer_through(net, "encap", sid(net, b, "d46"), sid(net, a, "d46"))
    wait_for(lambda: not mesh.ping(a, FAR6, timeout=0.3) and malformed(), "b to refuse it", 30)
    answer_through(net, "encap", sid(net, b, "e"), sid(net, a, "d46"))
    mesh.wait_ping(a, FAR6)
    net.k.run(f"ip route del {DT46}")
    assert not mesh.ping(a, FAR4) and not mesh.ping(a, FAR6)


def test_a_linux_kernel_as_waypoint_exit_and_head(mesh):
    net = boot(mesh)
    check_esp(net)
    check_its_end(net)
    check_its_exit_and_its_headers(net)
