"""Discovery: links from the kernel, and peers that move."""

import json
import resource
import signal
import socket
import time

import pytest

from calling import BEACONS
from fakegateway import FakeGateway
from netlab import wait_for
from netlab.node import PORTABLE
from routing import ask, endpoints, links, move, paired, peer_of, start, wait_endpoint

NO_BEACONS = f"""table inet quiet {{
    chain arriving {{
        type filter hook input priority 0
        udp dport {BEACONS[1]} drop
    }}
}}"""


def alone(node):
    """Runs discovery and nothing else."""
    running = node.start(program="fourwire-discovery")
    wait_for(lambda: "ready" in running.so_far().err, "discovery to start")
    return running


def stop(running):
    running.signal(signal.SIGTERM)
    running.wait()


def test_real_devices_get_their_kinds(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    for kind in "thunderbolt", "wifi", "thunderbolt", "ethernet":
        lab.wire(desk, nas, kind)
    desk.ip("link add thunderbolt0 type veth peer name veth0", "link add docker0 type bridge",
            "link set veth0 master docker0", "link add br0 type bridge", "link set tb1 master br0",
            "tuntap add tailscale0 mode tun", "tuntap add tun0 mode tun", "tuntap add wt0 mode tap")
    node = lab.node(desk, config="[links]\n10.77.4.0/24 = wifi")
    running = alone(node)
    found = links(node)
    assert {name: link["kind"] for name, link in found.items()} == {
        "lo": "unknown", "tb0": "thunderbolt", "wlan0": "wifi", "eth0": "wifi", "tb1": "ignore",
        "br0": "thunderbolt", "thunderbolt0": "ethernet", "veth0": "ignore", "docker0": "ignore",
        "tailscale0": "tailnet", "tun0": "unknown", "wt0": "unknown"}
    assert "10.77.1.1/24" in found["tb0"]["addresses"] and found["tb0"]["up"]
    nas.ip("link set tb0 down")
    assert not links(node)["tb0"]["up"]
    stop(running)


def test_a_service_may_open_as_many_files_as_its_user(lab):
    node = lab.node(lab.host("desk"))
    node.wrapper = ["prlimit", "--nofile=100:"]
    running = alone(node)
    soft, hard = resource.prlimit(running.pid, resource.RLIMIT_NOFILE)
    stop(running)
    assert soft == (min(hard, 10240) if PORTABLE else hard) > 100


def test_an_address_is_left_out_until_it_is_known_to_be_unique(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.wire(desk, nas)
    node = lab.node(desk)
    running = alone(node)
    desk.sysctl("net.ipv6.conf.eth0.accept_dad", 1)
    desk.sysctl("net.ipv6.conf.eth0.router_solicitation_delay", 0)
    desk.sysctl("net.ipv6.neigh.eth0.retrans_time_ms", 300)
    nas.ip("addr add fd00::2/64 dev eth0")
    desk.ip("addr add fd00::2/64 dev eth0", "addr add fd00::1/64 dev eth0")
    wait_for(lambda: "fd00::1/64" in links(node)["eth0"]["addresses"], "the unique address")
    shown = {each["local"]: each for each in desk.interface("eth0")["addr_info"]}
    assert not shown["fd00::1"].get("tentative")
    assert "fd00::2/64" not in links(node)["eth0"]["addresses"]
    stop(running)


def test_events_still_arrive_after_the_kernel_has_dropped_some(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    wire = lab.wire(desk, nas)
    running = alone(lab.node(desk))
    running.signal(signal.SIGSTOP)
    desk.ip(*(f"addr {verb} 10.9.0.1/24 dev eth0" for _ in range(1000) for verb in ("add", "del")))
    table = desk.run("cat", "/proc/net/netlink").stdout.splitlines()
    drops = table[0].split().index("Drops")
    assert any(int(row.split()[drops]) for row in table[1:])
    wire.unplug()
    running.signal(signal.SIGCONT)
    # The log is watched, because a call would make discovery read the links by itself.
    wait_for(lambda: "eth0 is down" in running.so_far().err, "the lost event's news")
    wire.plug()
    wait_for(lambda: running.so_far().err.count("eth0 is up") == 2, "a later event")
    stop(running)


def test_a_peer_that_moved_is_found_by_its_beacon_and_remembered(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    wire = lab.wire(desk, nas, ipv6=False)
    a, b = paired(lab, desk, nas)
    move(wire.b, "10.77.1.9/24")
    wait_endpoint(a, "10.77.1.9")
    assert endpoints(a) == {"10.77.1.9": "ethernet"}

    b.down()
    b.configure("[node]\nport = 6000")
    b.up()
    wait_for(lambda: peer_of(a)["port"] == 6000, "the new port")

    a.down()
    desk.nft(NO_BEACONS)
    a.up()
    assert (ask(a)["address"], ask(a)["port"]) == ("10.77.1.9", 6000)

    # A card that is given later outranks what was learned.
    b.down()
    move(wire.b, "10.77.1.10/24")
    a.trust(b)
    assert endpoints(a) == {"10.77.1.10": "ethernet"}


def test_a_route_call_finds_a_peer_whose_beacons_were_lost(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    wire = lab.wire(desk, nas, ipv6=False)
    a, b = paired(lab, desk, nas)
    desk.nft(NO_BEACONS)
    move(wire.b, "10.77.1.9/24")
    time.sleep(3.5)  # both nodes' bursts of beacons are over
    desk.nft("delete table inet quiet")
    assert endpoints(a) == {"10.77.1.2": "ethernet"}
    assert ask(a)["address"] == "10.77.1.9"


def test_without_multicast_a_new_cable_is_learned_by_hello(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.wire(desk, nas, "wifi", ipv6=False)
    for host in desk, nas:
        host.nft(NO_BEACONS)
    a, _ = paired(lab, desk, nas)
    cable = lab.wire(desk, nas, "thunderbolt", ipv6=False)
    wait_endpoint(a, cable.b.address)
    assert ask(a)["kind"] == "thunderbolt"


@pytest.mark.parametrize("damage", ["{", '{"version": 2}', '{"version": 1, "peers": 7}'])
def test_a_damaged_cache_costs_only_what_was_learned(make_pair, damage):
    pair = make_pair("ethernet", up=False)
    (pair.a.home / "state").mkdir(exist_ok=True)
    (pair.a.home / "state" / "endpoints.json").write_text(damage)
    running = alone(pair.a)
    assert pair.wire.b.address in endpoints(pair.a)
    assert "not using" in running.so_far().err
    stop(running)


def test_a_beacon_is_only_a_hint_and_a_limited_one(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    wire = lab.wire(desk, nas, "thunderbolt", ipv6=False)
    a, b, stranger = lab.node(desk), lab.node(nas), lab.node(nas, "stranger")
    a.trust(b)
    nas.ip("addr add 10.77.1.66/24 dev tb0")
    running = alone(a)
    beacon = b"4wir\x01\x40" + peer_of(a)["tls_sha256"].encode() + b"\xd1\x28\x07\x01\x00"
    with FakeGateway(stranger, "10.77.1.66") as gateway, \
            nas.socket(kind=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("10.77.1.66"))
        for rubbish in b"", beacon[:40], b"4wir" + b"\xff" * 900, beacon.replace(b"\x01", b"\x02"):
            sender.sendto(rubbish, BEACONS)
        began = time.monotonic()
        for _ in range(150):
            sender.sendto(beacon, BEACONS)
            time.sleep(0.005)
        wait_for(lambda: gateway.connections, "a hello to the beacon's source")
        assert gateway.connections <= 21 + 2 * (time.monotonic() - began)
    assert endpoints(a) == {wire.b.address: "thunderbolt"}
    stop(running)


def test_nodes_on_one_machine_hear_each_other(lab):
    host = lab.host("desk")
    a, b = (lab.node(host, name, f"[node]\nport = {port}\n[links]\nlo = ethernet\n* = ignore")
            for name, port in (("desk", 5301), ("nas", 5302)))
    a.pair(b)
    b.configure("[node]\nport = 5303")
    start(a, b)
    wait_for(lambda: peer_of(a)["port"] == 5303, "the beacon on loopback")
    assert (a.route(b)["interface"], b.route(a)["interface"]) == ("lo", "lo")


def test_joining_tries_every_address_but_spends_the_invitation_once(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    cable, lan = lab.wire(desk, nas, "thunderbolt"), lab.wire(desk, nas)
    a, b = lab.node(desk), lab.node(nas)
    start(a, b)
    invitation = b.call("gateway", "invite")["invitation"]

    def join(node, code):
        return node.run("debug", "call", "discovery", "join",
                        json.dumps({"invitation": invitation}), code=code)

    assert "this node made" in join(b, 2).err
    namesake = lab.node(nas, "nas")
    a.trust(namesake)
    assert "already named 'nas'" in join(a, 2).err
    a.run("peer", "remove", "nas")
    cable.unplug()
    lan.unplug()
    assert "none of the addresses" in join(a, 3).err
    cable.plug()
    lan.plug()
    cable.cut()
    assert join(a, 0).json["name"] == "nas"
    assert ask(a, avoid=["10.77.1.2%tb0"])["link"] == "ethernet"
    assert peer_of(b, "desk")
    join(a, 4)
