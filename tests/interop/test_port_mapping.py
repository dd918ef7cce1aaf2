"""`port_mapping` against miniupnpd, on a router that picks ports at random."""

import pytest

from netlab import wait_for
from netlab.nat import Internet

# miniupnpd forwards nothing while its outside address is one of those for documentation.
NETWORK = "203.0.114"
DROP_PCP = """table inet old { chain arriving { type filter hook input priority -1
                                                udp dport 5351 @th,64,8 2 drop; }; }"""


def forwards(router):
    rules = router.host.run("nft", "list", "chain", "inet", "filter", "prerouting_miniupnpd")
    return "13000" in rules.stdout


def wait_status(node, field):
    return wait_for(lambda: node.json("mesh", "status")[field], field, timeout=30)


@pytest.mark.parametrize("protocol", ["PCP", "NAT-PMP", "UPnP"])
def test_two_random_nats_go_direct_by(mesh, protocol):
    internet = Internet(mesh, NETWORK)
    (laptop, _), (nas, router) = internet.site("laptop", "random"), internet.site("nas", "random")
    hub = internet.public("hub")
    internet.serve_mappings(router, natpmp=protocol != "UPnP", upnp=protocol == "UPnP")
    if protocol == "NAT-PMP":
        router.host.nft(DROP_PCP)
    mesh.pair(laptop, nas, hub)
    mesh.up(laptop, nas, hub, only=["mesh"])
    mesh.wait(laptop, nas, via="hub")
    assert not forwards(router)

    nas.configure("[mesh]\nport_mapping = yes")
    nas.reload()
    assert wait_status(nas, "port_mapping") == f"{protocol} {router.address}:13000"
    assert protocol in nas.run("mesh", "status").out
    mesh.wait(laptop, nas, via="nas", endpoint=f"{router.address}:13000")
    assert forwards(router)

    if protocol == "NAT-PMP":
        nas.configure("[mesh]\nport_mapping = no")
        nas.reload()
    else:
        nas.down()
    wait_for(lambda: not forwards(router), "the mapping to be given back")


def test_it_says_why_there_is_no_mapping(mesh):
    internet = Internet(mesh, NETWORK)
    nas, router = internet.site("nas", "keeps", "port_mapping = yes")
    mesh.up(nas, only=["mesh"])
    assert "answers none of" in wait_status(nas, "port_mapping_problem")
    assert "answers none of" in nas.run("doctor", code=None).out
    internet.serve_mappings(router, natpmp=False, allow=False)
    wait_for(lambda: "refused" in nas.json("mesh", "status")["port_mapping_problem"], "a refusal",
             timeout=30)
    assert not forwards(router)
