"""The router: its order, its reasons and its cache."""

import json
import re
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from fakegateway import HEALTH, FakeGateway, http
from netlab import wait_for
from routing import ask, move, paired, start, wait_endpoint
from sending import by_link, send
from trees import MiB, assert_same, make_file


def protection(route):
    return route["kind"], route["link"], route["tls"], route["streams"]


def test_each_wire_takes_over_at_once_and_the_reason_names_the_better_ones(house):
    a = house.a
    route = a.route(house.b)
    assert protection(route) == ("thunderbolt", "thunderbolt", False, 8)
    assert route["address"] == house.thunderbolt.b.link_local
    assert "pending" not in {each["state"] for each in route["candidates"]}
    working = [each for each in route["candidates"] if each["state"] == "ok"]
    assert [each["interface"] for each in working] == [
        "tb0", "tb0", "eth0", "eth0", "wlan0", "wlan0", "tailscale0", "tailscale0"]
    assert all(each["rtt_ms"] > 0 for each in working)

    # No waiting and no `fresh`: a link event must void the cache by itself.
    house.thunderbolt.remove()
    assert protection(ask(a)) == ("lan", "ethernet", True, 6)
    house.ethernet.unplug()
    assert protection(ask(a)) == ("lan", "wifi", True, 6)
    house.wifi.cut()
    route = a.route(house.b)
    assert protection(route) == ("tailnet", "tailnet", False, 3)
    for clause in ("thunderbolt: no such link", "eth0 is down", "on wlan0: no answer"):
        assert clause in route["reason"]
    house.tailnet.cut()
    assert a.json("route", "nas", code=3)["kind"] is None

    house.thunderbolt.plug()
    assert protection(a.wait_route(house.b, "thunderbolt"))[:3] == (
        "thunderbolt", "thunderbolt", False)


def test_a_cable_that_only_one_end_calls_thunderbolt_is_a_lan(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.wire(desk, nas, "thunderbolt", b_kind="ethernet")
    a, b = paired(lab, desk, nas)
    ours, theirs = a.route(b), b.route(a)
    assert protection(ours) == ("lan", "thunderbolt", True, 6)
    assert protection(theirs) == ("lan", "ethernet", True, 6)
    assert "nas does not call this cable Thunderbolt" in ours["reason"]
    assert "only desk calls this cable Thunderbolt" in theirs["reason"]

    b.configure("[links]\neth0 = thunderbolt")
    b.reload()
    assert protection(a.route(b)) == ("thunderbolt", "thunderbolt", False, 8)

    b.configure("[node]\nencrypt = always")
    b.reload()
    ours, theirs = a.route(b), b.route(a)
    assert protection(ours) == protection(theirs) == ("thunderbolt", "thunderbolt", True, 8)
    assert "nas asks for it" in ours["reason"] and "encrypt = always" in theirs["reason"]


@pytest.mark.plain_ipv4
def test_the_device_decides_the_kind_whatever_the_addresses(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    self_assigned = ["169.254.7.1/16"], ["169.254.9.2/16"]
    hotel = ["100.64.0.1/10"], ["100.99.0.2/10"]
    rows = [("thunderbolt", self_assigned, False, ("thunderbolt", "thunderbolt", False, 8)),
            ("thunderbolt", ([], []), True, ("thunderbolt", "thunderbolt", False, 8)),
            ("ethernet", self_assigned, False, ("lan", "ethernet", True, 6)),
            ("ethernet", hotel, False, ("lan", "ethernet", True, 6))]
    a, b = paired(lab, desk, nas)
    for number, (kind, addresses, ipv6, expected) in enumerate(rows):
        # The cards hold no address at all, so each cable is found by its beacons.
        wire = lab.wire(desk, nas, kind, addresses=addresses, ipv6=ipv6)
        wait_endpoint(a, wire.b.link_local if ipv6 else wire.b.address)
        wait_endpoint(b, wire.a.link_local if ipv6 else wire.a.address, "desk")
        assert protection(a.route(b)) == expected
        source = make_file(a.files / f"film{number}", 1000)
        assert [route["kind"] for route in send(a, source)["routes"]] == [expected[0]]
        assert_same(source, b.inbox / source.name)
        wire.remove()


@pytest.mark.plain_ipv4
def test_a_cable_bridged_with_ethernet_is_a_lan(lab):
    desk, nas, guest = lab.host("desk"), lab.host("nas"), lab.host("guest")
    lab.wire(desk, nas, "thunderbolt", addresses=(["10.5.0.1/24"], []), ipv6=False)
    lab.wire(nas, guest, addresses=([], []), ipv6=False)
    nas.ip("link add br0 type bridge", "link set tb0 master br0", "addr add 10.5.0.2/24 dev br0",
           "link set br0 up")
    a, b = paired(lab, desk, nas)
    assert protection(a.wait_route(b, "thunderbolt")) == ("thunderbolt", "thunderbolt", False, 8)
    nas.ip("link set eth0 master br0")
    assert protection(ask(b, "desk")) == ("lan", "ethernet", True, 6)
    assert protection(a.route(b)) == ("lan", "thunderbolt", True, 6)


def test_twin_docker_bridges_are_never_candidates(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.wire(desk, nas, "wifi", ipv6=False)
    for host in desk, nas:
        host.ip("link add docker0 type bridge", "link set docker0 addrgenmode none",
                "link add veth0 type veth peer name veth1", "link set veth1 addrgenmode none",
                "link set veth0 master docker0 up", "link set veth1 up",
                "addr add 172.17.0.1/16 dev docker0", "link set docker0 up")
    # Even a node that is told to use its bridge must not take it for the peer's.
    told = "[links]\ndocker0 = ethernet"
    a, b = paired(lab, desk, nas, b_config=told)
    assert "172.17.0.1" not in a.card() and "172.17.0.1" in b.card()
    a.configure(told)
    a.reload()
    assert [each["interface"] for each in a.route(b)["candidates"]] == ["wlan0"]


def test_ethernet_and_wifi_in_one_subnet(lab):
    desk, nas, switch = lab.host("desk"), lab.host("nas"), lab.switch()
    # Wi-Fi comes first, so the kernel's own route to the subnet would use it.
    wifi = [lab.attach(host, switch, "wifi", f"192.168.1.1{n}/24")
            for n, host in enumerate((desk, nas))]
    ethernet = [lab.attach(host, switch, "ethernet", f"192.168.1.2{n}/24")
                for n, host in enumerate((desk, nas))]
    a, b = paired(lab, desk, nas)
    for sender, receiver in (a, b), (b, a):
        source = make_file(sender.files / "film", 8 * MiB)
        before = [wire.bytes() for wire in ethernet + wifi]
        sender.run("send", source, f"{receiver.name}:")
        moved = [wire.bytes() - was for wire, was in zip(ethernet + wifi, before)]
        assert min(moved[:2]) > 8 * MiB and max(moved[2:]) < MiB // 4, moved
        assert_same(source, receiver.inbox / "film")

    ethernet[0].unplug()
    assert list(by_link(send(a, make_file(a.files / "second", MiB)))) == ["wifi"]
    ethernet[1].unplug()
    assert list(by_link(send(a, make_file(a.files / "third", MiB)))) == ["wifi"]


def test_wrong_arp_answers_in_one_subnet_are_corrected(lab):
    desk, nas, switch = lab.host("desk"), lab.host("nas"), lab.switch()
    lab.attach(desk, switch, "ethernet", "192.168.1.20/24", ipv6=False)
    lab.attach(nas, switch, "ethernet", "192.168.1.21/24", ipv6=False)
    lab.attach(nas, switch, "wifi", "192.168.1.11/24", ipv6=False)
    right, wrong = (nas.interface(name)["address"] for name in ("eth0", "wlan0"))
    # As if Wi-Fi had answered first. Asked again at that address, it would go on answering.
    desk.ip(f"neigh replace 192.168.1.21 lladdr {wrong} nud stale dev eth0")
    # A request for desk's own address would correct it too, by luck.
    nas.ip(f"neigh replace 192.168.1.20 lladdr {desk.interface('eth0')['address']} dev eth0")
    paired(lab, desk, nas)
    wait_for(lambda: right in desk.run("ip", "neigh", "show", "192.168.1.21").stdout,
             "the Ethernet port's hardware address", timeout=8, every=0.1)


def test_a_stranger_at_the_old_address_is_never_chosen(lab):
    desk, nas, other, switch = lab.host("desk"), lab.host("nas"), lab.host("other"), lab.switch()
    lab.attach(desk, switch, "ethernet", "10.5.0.1/24", ipv6=False)
    wire = lab.attach(nas, switch, "ethernet", "10.5.0.2/24", ipv6=False)
    a, b = lab.node(desk), lab.node(nas)
    a.pair(b)
    move(wire.a, "10.5.0.3/24")
    lab.attach(other, switch, "ethernet", "10.5.0.2/24", ipv6=False)
    stranger = lab.node(other, "nas")
    stranger.trust(a)
    start(a, stranger)

    route = a.json("route", "nas", code=4)
    assert route["kind"] is None and "another key" in route["reason"]
    assert [each["state"] for each in route["candidates"]] == ["untrusted"]
    source = make_file(a.files / "secret", 1000)
    send(a, source, code=4)

    b.up()
    send(a, source)
    assert_same(source, b.inbox / "secret")
    assert not list(stranger.inbox.glob("*"))


def test_trust_holds_as_soon_as_the_command_returns(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.wire(desk, nas)
    a, b = lab.node(desk), lab.node(nas)
    start(a, b)
    assert "nas" in a.run("debug", "call", "router", "route", '{"peer": "nas"}', code=2).err
    a.trust(b)
    route = ask(a)
    assert route["fault"] == 4 and "has not paired" in route["reason"]
    b.trust(a)
    assert ask(a)["kind"] == "lan"
    a.run("peer", "remove", "nas")
    a.run("debug", "call", "router", "route", '{"peer": "nas"}', code=2)
    assert a.call("router", "state")["routes"] == []


def test_the_cache_and_avoid(make_pair):
    pair = make_pair("thunderbolt", "ethernet")
    a = pair.a
    first = ask(a)
    # Any probe would now fail, so this answer comes from the cache.
    pair.thunderbolt.cut()
    assert ask(a)["link"] == "thunderbolt"
    route = ask(a, avoid=[f"{first['address']}%tb0"])
    assert route["link"] == "ethernet"
    assert {each["problem"] for each in route["candidates"] if each["interface"] == "tb0"} == {
        "a job has just lost this wire"}
    assert ask(a)["link"] == "ethernet"
    assert a.call("router", "state")["routes"][0]["reason"].startswith("ethernet on eth0")

    # Nothing tells the router of this, and no caller asks for a fresh probe.
    pair.thunderbolt.mend()
    wait_for(lambda: ask(a)["link"] == "thunderbolt", "the route to move back up", every=0.1)

    with ThreadPoolExecutor(8) as pool:
        routes = pool.map(lambda _: ask(a, fresh=True)["link"], range(16))
        assert set(routes) == {"thunderbolt"}


def test_dead_peers_hold_up_neither_a_live_one_nor_the_end(pair):
    a = pair.a
    peers = json.loads(next(a.home.rglob("peers.json")).read_text())
    peers["peers"] += [{"name": f"gone{n}", "tls_sha256": f"{n:064x}", "port": 5201, "endpoints": [
        {"address": f"10.77.1.{100 + n}", "link": "ethernet", "source": "card"}]} for n in range(8)]
    next(a.home.rglob("peers.json")).write_text(json.dumps(peers))
    a.reload()

    def ask_for_the_dead():
        return [a.start("route", f"gone{n}") for n in range(8)]

    waiting = ask_for_the_dead()
    assert ask(a, fresh=True)["kind"] == "lan"
    assert all("No route" in each.wait(3).out for each in waiting)
    waiting = ask_for_the_dead()
    a.run("peer", "remove", "gone0")
    a.down()
    assert all(each.wait(None).code in (1, 2, 3) for each in waiting)


def test_routes_are_found_while_discovery_is_down(make_pair):
    pair = make_pair("ethernet", up=False)
    pair.b.up()
    pair.a.up("--without", "discovery")
    failed = pair.a.run("debug", "call", "router", "route", '{"peer": "nas"}', code=3)
    assert "discovery is not running" in failed.err
    discovery = pair.a.start(program="fourwire-discovery")
    wait_for(lambda: "ready" in discovery.so_far().err, "discovery to start")
    assert ask(pair.a)["kind"] == "lan"
    discovery.signal(signal.SIGTERM)
    discovery.wait()
    assert ask(pair.a, fresh=True)["kind"] == "lan"


@pytest.mark.plain_ipv4
def test_whatever_a_gateway_answers_and_however_late(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    cable, lan = (lab.wire(desk, nas, kind, ipv6=False) for kind in ("thunderbolt", "ethernet"))
    a, b = lab.node(desk), lab.node(nas)
    a.trust(b)
    # A proxy from the environment would take every probe to the working gateway's address.
    a.env.update(https_proxy=f"http://{lan.b.address}:5201", ALL_PROXY=f"{lan.b.address}:5201")
    with FakeGateway(b, cable.b.address) as better, FakeGateway(b, lan.b.address) as lower:
        a.up()
        better.delay = 0.4
        better.answer = http({**HEALTH, "class": "thunderbolt", "plain": True})
        assert protection(ask(a)) == ("thunderbolt", "thunderbolt", False, 8)
        assert lower.seen

        better.delay = 0
        for answer, state, problem in [
                (http(b"<html>"), "failed", "malformed"),
                (http({**HEALTH, "plain": "yes"}), "failed", "malformed"),
                (http(b" " * 600_000), "failed", "over the limit"),
                (http({**HEALTH, "version": 2}), "failed", "version 2"),
                (http({"error": "busy \x1b[2J"}, 503), "failed", "busy"),
                (http(b"", 403), "untrusted", "403"),
                (b"", "failed", "closed the connection")]:
            better.answer = answer
            route = ask(a, fresh=True)
            assert route["link"] == "ethernet" and problem in route["reason"]
            assert route["candidates"][0]["state"] == state and "\x1b" not in route["reason"]

        better.answer, better.delay = http(HEALTH), 5
        assert "then said nothing" in ask(a, fresh=True)["reason"]
        better.delay = 0
        better.tls.maximum_version = ssl.TLSVersion.TLSv1_2
        assert "no TLS 1.3 handshake" in ask(a, fresh=True)["reason"]


def test_a_job_s_id_reaches_the_router_s_log_and_the_peer(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    wire = lab.wire(desk, nas, ipv6=False)
    a, b = lab.node(desk), lab.node(nas)
    a.trust(b)
    with FakeGateway(b, wire.b.address) as gateway:
        a.up()
        send(a, make_file(a.files / "note", 10), code=1)
    job = re.findall(rb"Fourwire-Job: (\w+)", gateway.seen[0])[0].decode()
    assert re.search(f"{job}.*route to nas: ethernet on eth0", a.logs("router"))
