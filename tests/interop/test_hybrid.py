"""X25519 with ML-KEM-768: IKE against strongSwan 6, and IKE and TLS between nodes."""

import ssl

import pytest

from netlab import wait_for
from netlab.ml_kem import with_ml_kem
from test_strongswan import Scene, Traffic, either_initiates

CLASSIC = "aes256gcm16-prfsha256-x25519"
HYBRID = f"{CLASSIC}-mlkem768"
# A server's key_share extension: its type, its size, the group, and the size of the share.
TLS_HYBRID, TLS_CLASSIC = bytes.fromhex("0033 0464 11ec 0460"), bytes.fromhex("0033 0024 001d 0020")


def scene_with_ml_kem(mesh, initiator, **options):
    scene = Scene(mesh, initiator, six=True, **options)
    with_ml_kem(scene.node)
    return scene


def assert_hybrid(scene):
    assert scene.peer()["suite"] == HYBRID
    assert "ML_KEM_768" in scene.sa().values()


@either_initiates
def test_strongswan_requires_it_and_each_end_rekeys(mesh, initiator):
    scene = scene_with_ml_kem(mesh, initiator, ike=f"{CLASSIC}-ke1_mlkem768").up()
    assert_hybrid(scene)
    assert "reassembled fragmented IKE message" in scene.edge.log()
    with Traffic(scene) as traffic:
        for what in ("ike", "child"):
            scene.rekey(what)
            traffic.flows()
        scene.node.configure("[mesh]\nrekey_ike = 1s\nrekey_child = 1s")
        scene.node.reload()
        wait_for(lambda: (peer := scene.peer())["ike_rekeys"] > 2 and peer["child_rekeys"] > 2,
                 "our rekeys", 30, 0.2)
    assert_hybrid(scene)
    for role in ("parsed", "generating"):
        assert f"{role} IKE_FOLLOWUP_KE request" in scene.edge.log()


def test_it_is_chosen_among_other_optional_exchanges(mesh):
    offer = f"{CLASSIC}-ke1_mlkem1024-ke1_none-ke3_mlkem768-ke3_none"
    scene = scene_with_ml_kem(mesh, "strongswan", ike=offer).up()
    scene.rekey("ike")
    assert_hybrid(scene)


def test_a_router_without_it_still_connects(mesh):
    """strongSwan 5 does not know the transform's type."""
    scene = Scene(mesh, "fourwire")
    with_ml_kem(scene.node)
    assert scene.up().peer()["suite"] == CLASSIC


@pytest.mark.parametrize("both", [True, False], ids=["both have it", "one has it"])
def test_between_nodes(mesh, both):
    if not both and ssl.OPENSSL_VERSION_INFO >= (3, 5):
        pytest.skip("this machine's own OpenSSL has ML-KEM")
    desk, nas = with_ml_kem(mesh.node("desk")), mesh.node("nas")
    if both:
        with_ml_kem(nas)
    wire = mesh.link(desk, nas)
    mesh.pair(desk, nas)
    mesh.up(desk, nas)
    assert mesh.wait(desk, nas)["suite"] == (HYBRID if both else CLASSIC)
    assert ("X25519 + ML-KEM-768" in desk.run("mesh", "status").out) == both
    for source, target in (desk, nas), (nas, desk):
        source.wait_route(target, "ethernet")
        (source.files / "note").write_text("a note")
        with wire.capture() as seen:
            source.run("send", "note", f"{target.name}:")
        assert (target.inbox / "note").read_text() == "a note"
        assert (TLS_HYBRID in seen, TLS_CLASSIC in seen) == (both, not both)
