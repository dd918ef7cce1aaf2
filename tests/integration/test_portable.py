"""The POSIX code that Darwin uses: its admission, its processes, and jobs with the Linux build."""

import os
import signal
from pathlib import Path

import pytest

from calling import curl, refusals, ticket_for, url
from netlab import stop_processes, wait_for
from netlab.node import BUILD
from sending import by_link, send
from trees import MiB, assert_same, make_file

pytestmark = pytest.mark.portable_only("it needs Darwin's limits")
SECRET = "a line that only the cable may see\n"


def health(node, scheme, address, *options):
    """(class, plain), or None without an answer."""
    answer = curl(node, url(scheme, address), "--connect-timeout", "2", *options, certificate=True)
    return (answer.json["class"], answer.json["plain"]) if answer.status else None


def descriptors(pid):
    found = set()
    for path in Path(f"/proc/{pid}/fd").iterdir():
        try:
            found.add(os.readlink(path))
        except FileNotFoundError:
            pass
    return found


@pytest.mark.parametrize("kind", ["thunderbolt", "ethernet"])
def test_files_go_between_this_build_and_the_linux_one(make_pair, kind):
    pair = make_pair(kind, up=False)
    pair.b.programs = BUILD.parent / "bin"
    pair.up()
    for node, is_linux in (pair.a, False), (pair.b, True):
        assert ("anon_inode:[signalfd]" in descriptors(node.pid("transfer"))) == is_linux
    for source, target in (pair.a, pair.b), (pair.b, pair.a):
        tree = source.files / "tree"
        for seed, size in enumerate([0, 1, 5000, 9 * MiB]):
            make_file(tree / f"in {seed % 2}" / str(size), size, seed)
        assert source.wait_route(target, kind)["tls"] == (kind == "ethernet")
        assert list(by_link(source.json("send", "tree", f"{target.name}:"))) == [kind]
        assert_same(tree, target.inbox / "tree")
        target.configure(f"[share out]\npath = {target.files}/out")
        made = make_file(target.files / "out" / "back", 3 * MiB)
        target.reload()
        source.run("get", f"{target.name}:out/back", ".")
        assert_same(made, source.files / "back")


def test_a_caller_on_wifi_gets_no_plain_at_any_address(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    cable = lab.wire(desk, nas, "thunderbolt", addresses=(["10.1.0.1/24", "fd01::1/64"],
                                                          ["10.1.0.2/24", "fd01::2/64"]))
    wifi = lab.wire(desk, nas, "wifi", addresses=(["10.2.0.1/24", "fd02::1/64"],
                                                  ["10.2.0.2/24", "fd02::2/64"]))
    for name in "all", "wlan0", "tb0":
        for host in desk, nas:
            host.sysctl(f"net.ipv4.conf.{name}.rp_filter", 0)
    a, b = lab.node(desk), lab.node(nas)
    (b.files / "secret").write_text(SECRET)
    b.configure(f"[share s]\npath = {b.files}")
    a.pair(b)
    b.up()
    link_local = cable.b.link_local
    wait_for(lambda: health(a, "http", f"{link_local}%25tb0") == ("thunderbolt", True), "plain")
    ticket = ticket_for(a, "10.2.0.2")

    def fetch(scheme, address, *options):
        return curl(a, url(scheme, address, "/v1/files/s/secret"), "--connect-timeout", "2",
                    *options, ticket=ticket).data.decode()

    assert fetch("http", f"{link_local}%25tb0") == SECRET
    desk.ip("route add 10.1.0.2/32 via 10.2.0.2", "route add fd01::2/128 via fd02::2",
            f"neigh add {link_local} lladdr {nas.interface('wlan0')['address']} dev wlan0")
    # The second and fourth call from the address that the peer has on the cable.
    calls = [("10.1.0.2", "10.2.0.1"), ("10.1.0.2", "10.1.0.1"), ("fd01::2", "fd02::1"),
             ("fd01::2", "fd01::1")]
    for address, source in calls:
        before = wifi.counters()[1]
        # The cable's listener takes the call, which shows that it does not filter.
        assert health(a, "https", address, "--interface", source) == ("thunderbolt", False)
        assert wifi.counters()[1] > before + 500
        assert fetch("https", address, "--interface", source) == SECRET
        assert fetch("http", address, "--interface", source) == ""
    assert refusals(b) == {"needs_tls": len(calls)}
    assert "cannot tell which link" in b.logs("gateway")

    assert health(a, "http", f"{link_local}%25wlan0") is None
    nas.ip(f"addr add {link_local}/64 dev wlan0")
    wait_for(lambda: health(a, "https", f"{link_local}%25wlan0") == ("lan", False), "a listener")
    assert fetch("http", f"{link_local}%25wlan0") == ""


@pytest.mark.parametrize("forwards", [False, True])
def test_a_tailnet_is_plain_only_while_the_machine_does_not_forward(make_pair, forwards):
    pair = make_pair("tailnet", "wifi", up=False)
    a, b = pair.a, pair.b
    b.host.sysctl("net.ipv4.ip_forward", int(forwards))
    b.up()
    wait_for(lambda: health(a, "https", "100.64.0.2") == ("tailnet", not forwards), "an answer")
    a.host.ip(f"route add 100.64.0.2/32 via {pair.wifi.b.address}")
    assert health(a, "http", "100.64.0.2") is None
    assert health(a, "https", "100.64.0.2") == (("tailnet", False) if forwards else None)


def test_a_client_that_cannot_prove_the_cable_uses_tls(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    cable = lab.wire(desk, nas, "thunderbolt", ipv6=False)
    a, b = lab.node(desk), lab.node(nas)
    b.programs = BUILD.parent / "bin"
    a.pair(b)
    a.up(), b.up()
    route = a.wait_route(b, "thunderbolt")
    assert route["tls"] and "cannot prove the wire" in route["reason"]
    assert health(a, "https", cable.b.address) == ("thunderbolt", True)
    (a.files / "x").write_text(SECRET * 1000)
    with cable.capture() as seen:
        send(a, "x", "--compress", "no")
    assert seen.size > len(SECRET) * 1000 and SECRET.encode() not in seen


def test_a_stopped_service_ends_with_its_supervisor(lab):
    node = lab.node(lab.host("desk")).up()
    pids = [state["pid"] for state in node.services().values()]
    status = Path(f"/proc/{pids[0]}/status")
    supervisor = int(status.read_text().partition("PPid:")[2].split()[0])
    stop_processes(pids[0])
    os.kill(supervisor, signal.SIGKILL)
    wait_for(lambda: not any(os.path.exists(f"/proc/{pid}/fd/2") for pid in pids), "their end")


def test_a_deep_home_gets_a_link_that_nobody_else_can_change(lab):
    node = lab.blank_node(lab.host("desk"), root=True)
    node.host.run("mkdir", "-m", "700", "/run/t")
    node.env.update(FOURWIRE_HOME=str(node.files / ("deep" * 40)), TMPDIR="/run/t")
    node.run("init", "--name", "desk")
    links = node.host.path(Path("/run/t/fw-0"))
    node.host.run("mkdir", "-m", "777", "/run/t/fw-0")
    assert "too long for a socket" in node.run("up", "--detach", code=1).err
    links.chmod(0o700)
    node.up()
    [link] = links.iterdir()
    link.unlink()  # as the system's cleaning of the folder would
    assert node.call("transfer", "state")["jobs"] == []
