"""Peers beyond a router or across the internet, and peers that an introducer brings."""

import itertools

import pytest

from calling import curl, url
from netlab import wait_for
from trees import assert_same, make_tree

NUMBERS = itertools.count()


def behind_router(lab, subnets):
    """A host in each subnet, with a router between them as its default."""
    router = lab.host("router")
    router.sysctl("net.ipv4.ip_forward", 1)
    hosts = []
    for name, subnet in subnets.items():
        hosts.append(lab.host(name))
        lab.wire(hosts[-1], router, addresses=([f"{subnet}.2/24"], [f"{subnet}.1/24"]), ipv6=False)
        hosts[-1].ip(f"route add default via {subnet}.1")
    return router, *hosts


def join(joiner, inviter, *options, invite=(), code=0):
    return joiner.run("join", *options, input=inviter.run("invite", *invite).out, code=code)


def send_arrives(sender, receiver):
    source = make_tree(sender.files / f"tree{next(NUMBERS)}", {"file": sender.name})
    result = sender.json("send", source, f"{receiver.name}:")
    assert_same(source, receiver.inbox / source.name)
    return result


def peers(node):
    return {peer["name"]: peer for peer in node.json("peers")["peers"]}


def test_a_peer_on_another_vlan_is_reached_through_the_router(lab):
    _, here, there = behind_router(lab, {"desk": "192.168.1", "nas": "192.168.20"})
    lab.tailnet(here, there)
    desk, nas = lab.node(here).up(), lab.node(there).up()
    join(desk, nas)
    for sender, receiver in (desk, nas), (nas, desk):
        assert [(route["kind"], route["tls"]) for route in send_arrives(sender, receiver)["routes"]
                ] == [("routed", True)]

    # A wire that they share comes first, even a worse one; a route into a tunnel is that tunnel.
    wifi = lab.wire(here, there, "wifi")
    desk.wait_route(nas, "wifi")
    wifi.remove()
    here.ip("route add 192.168.20.0/24 dev tailscale0")
    assert {(way["kind"], way["tls"]) for way in desk.route(nas)["candidates"]
            if way["address"] == "192.168.20.2"} == {("tailnet", True)}


def test_a_public_node_is_joined_by_name_and_gives_strangers_nothing(lab, tmp_path):
    router, here, there = behind_router(lab, {"desk": "192.168.1", "vps": "203.0.113"})
    router.nft("table ip nat { chain out { type nat hook postrouting priority 100; "
               "ip daddr 203.0.113.2 masquerade; }; chain in { type nat hook prerouting priority 0;"
               " tcp dport 4433 dnat to 203.0.113.2:5201; }; }")
    (tmp_path / "hosts").write_text("203.0.113.2 vps.example\n")
    (tmp_path / "hosts").chmod(0o644)
    here.run("mount", "--bind", tmp_path / "hosts", "/etc/hosts")
    desk, vps = lab.node(here).up(), lab.node(there).up()

    def health(scheme="https", path="/v1/health", **options):
        return curl(desk, url(scheme, "203.0.113.2", path), **options).status

    assert "public = yes" in vps.run("invite", "--at", "vps.example").err
    assert health() == 0
    vps.configure("[node]\npublic = yes")
    vps.reload()
    assert (health(), health("http"), health(path="/v1/ticket")) == (200, 0, 403)
    vps.down()
    vps.up()
    assert health() == health(path="/v1/nothing") == health(path="/v1/join") == 403

    join(desk, vps, invite=["--at", "vps.example:4433"])
    assert peers(desk)["vps"]["at"] == "vps.example:4433"
    assert send_arrives(desk, vps)["routes"][0]["kind"] == "routed"
    ticket = desk.run("ticket", "vps").out.strip()
    assert health() == health(path="/v1/files/x", ticket=ticket) == 403

    # A card's public address is never dialled unless it is named.
    desk.run("peer", "remove", "vps")
    desk.run("peer", "add", vps.card())
    assert desk.call("router", "route", peer="vps")["candidates"] == []
    desk.run("peer", "add", "--at", "203.0.113.2", vps.card())
    send_arrives(desk, vps)


@pytest.fixture
def make_house(lab):
    def make(*names):
        switch, nodes = lab.switch(), []
        for number, name in enumerate(names, 1):
            host = lab.host(f"host{number}")
            lab.attach(host, switch, "ethernet", f"10.9.0.{number}/24", ipv6=False)
            nodes.append(lab.node(host, name).up())
        return nodes
    return make


def test_ten_machines_pair_once_each(make_house):
    hub, *others = make_house(*(f"n{number}" for number in range(10)))
    for before, node in zip([hub, *others], others):
        join(node, hub, "--introducer")
        send_arrives(node, before)
    for node in others:
        wait_for(lambda: len(peers(node)) == 9, "every peer")
    assert "introduced by n0" in others[0].run("peers").out


def test_an_introducer_brings_only_whom_it_may(make_house):
    hub, desk, laptop, guest, other = make_house("hub", "desk", "laptop", "guest", "other")
    desk.run("share", "add", "private", desk.files, "--peers", "laptop")
    join(desk, hub, "--introducer")
    join(guest, hub)
    join(other, laptop, "--introducer")
    join(laptop, hub, "--introducer")
    wait_for(lambda: set(peers(desk)) == {"hub", "laptop-2"}, "the introduction")
    laptop.run("ls", "desk:private", code=1)
    for node in guest, other:
        node.call("discovery", "introductions")
    assert set(peers(guest)) == {"hub"} and set(peers(other)) == {"laptop"}

    # Trust that ends, on either side, takes the introduced peers with it.
    laptop.run("peer", "add", "--no-introducer", hub.card())
    assert set(peers(laptop)) == {"hub", "other"}
    wait_for(lambda: set(peers(desk)) == {"hub"}, "the withdrawal")
    for node in laptop, guest:
        node.run("peer", "add", "--introducer", hub.card())
    wait_for(lambda: set(peers(desk)) == {"hub", "laptop-2", "guest"}, "both introductions")
    desk.run("peer", "remove", "guest")
    hub.run("peer", "remove", "laptop")
    wait_for(lambda: set(peers(desk)) == {"hub"}, "the removal")
    laptop.run("ls", "desk:", code=4)
    guest.run("peer", "remove", "hub")
    assert peers(guest) == {}


@pytest.mark.parametrize("damaged", ["fourwire.conf", "removed-peers.json"])
def test_a_damaged_file_lets_nobody_in_and_keeps_nobody_from_going(make_house, damaged):
    hub, desk, laptop, guest = make_house("hub", "desk", "laptop", "guest")
    join(desk, hub, "--introducer")
    join(laptop, hub, "--introducer")
    wait_for(lambda: "laptop" in peers(desk), "the introduction")
    with (desk.home / damaged).open("a") as file:
        file.write("[half an edit\n")
    join(guest, hub, "--introducer")
    hub.run("peer", "remove", "laptop")
    wait_for(lambda: "laptop" not in (desk.home / "peers.json").read_text(), "the removal")
    assert "guest" not in (desk.home / "peers.json").read_text()
    wait_for(lambda: laptop.run("ls", "desk:", code=None).code == 4, "the end of its access")
