"""How a node learns a peer's mesh key, port and endpoint. No mesh runs here."""

import json
import shutil

from netlab import wait_for


def known(node):
    peer = node.call("discovery", "state")["peers"][0]
    return peer["mesh_key"], peer["mesh_port"], peer["mesh_endpoint"]


def key_of(node):
    return node.json("mesh", "key")["mesh_key"]


def test_an_invitation_carries_the_mesh_both_ways(lab):
    hosts = lab.host("desk"), lab.host("nas")
    lab.wire(*hosts)
    desk = lab.node(hosts[0], config="[mesh]\nport = 14000").up()
    nas = lab.node(hosts[1], config="[mesh]\nendpoint = 2001:db8::1").up()
    desk.run("join", input=nas.run("invite").out)
    saved = [json.loads((node.home / "peers.json").read_text())["peers"][0] for node in (desk, nas)]
    assert [(peer["mesh_key"], peer["mesh_port"], peer["mesh_endpoint"]) for peer in saved] == [
        (key_of(nas), 0, "[2001:db8::1]:13000"), (key_of(desk), 14000, "")]


def test_nodes_paired_before_the_mesh_learn_it_and_every_change(make_pair):
    pair = make_pair("ethernet", up=False)
    desk, nas = pair.a, pair.b
    for node in (desk, nas):
        (node.home / "mesh-key.pem").unlink()
        peers = json.loads((node.home / "peers.json").read_text())
        for field in ("mesh_key", "mesh_port", "mesh_endpoint"):
            del peers["peers"][0][field]
        (node.home / "peers.json").write_text(json.dumps(peers))
    pair.up()
    first = key_of(nas)
    wait_for(lambda: known(desk) == (first, 0, ""), "the key")

    (nas.home / "mesh-key.pem").unlink()
    nas.configure("[mesh]\nport = 14000\nendpoint = nas.example")
    nas.reload()
    changed = key_of(nas), 14000, "nas.example:14000"
    assert changed[0] != first
    wait_for(lambda: known(desk) == changed, "the change")

    nas.down()
    desk.down()
    assert known(desk.up()) == changed


def test_a_card_cannot_take_the_mesh_key_of_another_peer(lab):
    hosts = lab.host("desk"), lab.host("nas"), lab.host("pi")
    lab.wire(*hosts[:2])
    desk, nas, pi = map(lab.node, hosts)
    own, held = key_of(nas), key_of(pi)

    def saved():
        peers = json.loads((desk.home / "peers.json").read_text())["peers"]
        return {peer["name"]: peer["mesh_key"] for peer in peers}

    desk.trust(nas)
    desk.trust(pi)
    shutil.copy(pi.home / "mesh-key.pem", nas.home)
    said = desk.run("peer", "add", nas.card()).err
    assert saved() == {"nas": own, "pi": held} and "the mesh key of pi" in said
    desk.up()
    nas.up()
    for inviter, joiner in (desk, nas), (nas, desk):
        desk.run("peer", "remove", "nas")
        joiner.run("join", input=inviter.run("invite").out)
        assert saved() == {"nas": "", "pi": held}
    assert desk.logs().count("the mesh key of pi") == 2


def test_a_damaged_mesh_key_costs_only_the_mesh(make_pair):
    pair = make_pair("ethernet", up=False)
    (pair.a.home / "mesh-key.pem").write_text("rubbish")
    pair.up()
    assert "mesh-key.pem is not an Ed25519 key" in pair.a.run("mesh", "key", code=2).err
    card = pair.a.run("id")
    assert "mesh-key" not in card.out and "no mesh key" in card.err
    assert (pair.a.home / "mesh-key.pem").read_text() == "rubbish"
