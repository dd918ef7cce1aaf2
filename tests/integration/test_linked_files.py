"""A node's own files may be links. One that dangles is an error, never a reason for defaults."""

import pytest

from netlab.node import SERVICES


@pytest.fixture
def node(lab):
    return lab.node(lab.host("desk"))


def dangle(path):
    path.unlink(missing_ok=True)
    path.symlink_to(path.parent / "unmounted" / path.name)


def test_a_dangling_config_stops_the_command_and_every_service(node):
    dangle(node.config)
    for line in ["id", "links", "init", "up --detach", "send x nas:"]:
        assert "fourwire.conf is a link" in node.run(*line.split(), code=2).err, line
    for service in (*SERVICES, "mesh"):
        assert "is a link" in node.run(program=f"fourwire-{service}", code=2).err, service
    assert node.config.is_symlink()


def test_so_does_a_dangling_folder_above_it(node):
    (node.files / "config").mkdir()
    dangle(node.files / "config" / "fourwire")
    env = {"FOURWIRE_HOME": "", "HOME": str(node.files), "XDG_CONFIG_HOME": f"{node.files}/config"}
    assert "is a link" in node.run("links", env=env, code=2).err


def test_a_running_node_keeps_its_settings(node):
    node.up()
    dangle(node.config)
    assert "is a link" in node.run("reload", code=2).err


@pytest.mark.parametrize("name", ["peers.json", "key.pem", "cert.pem", "name"])
def test_no_other_dangling_file_is_replaced_or_passed_over(node, name):
    node.config.write_text("")
    dangle(node.home / name)
    result = node.run("up", "--detach", code=None)
    assert result.code and f"{name} is a link" in result.err
    assert (node.home / name).is_symlink()


def test_linked_peers_stay_linked(make_pair):
    pair = make_pair("ethernet")
    for node, other in (pair.a, pair.b), (pair.b, pair.a):
        (node.home / "peers.json").rename(node.files / "peers.json")
        (node.home / "peers.json").symlink_to(node.files / "peers.json")
        node.run("peer", "remove", other.name)
        assert other.name not in (node.files / "peers.json").read_text()
    pair.a.run("join", input=pair.b.run("invite").out)
    for node, other in (pair.a, pair.b), (pair.b, pair.a):
        assert (node.home / "peers.json").is_symlink()
        assert other.name in (node.files / "peers.json").read_text()
