"""Starts nodes, and asks their router and discovery directly."""

from netlab import wait_for


def start(*nodes):
    for starting in [node.start("up", "--detach") for node in nodes]:
        starting.wait()


def paired(lab, desk, nas, a_config="", b_config=""):
    """Two running nodes on hosts that are wired already."""
    a, b = lab.node(desk, config=a_config), lab.node(nas, config=b_config)
    a.pair(b)
    start(a, b)
    return a, b


def ask(node, peer="nas", **query):
    """The router's answer, with the winning candidate's fields added."""
    route = node.call("router", "route", peer=peer, **query)
    working = [each for each in route["candidates"] if each["state"] == "ok"]
    return {**route, **(working[0] if working else {"kind": None, "link": None})}


def links(node):
    return {link["interface"]: link for link in node.call("discovery", "state")["links"]}


def peer_of(node, name="nas"):
    return next(peer for peer in node.call("discovery", "state")["peers"] if peer["name"] == name)


def endpoints(node, name="nas"):
    """Maps each address that the peer has now to its kind of link."""
    return {each["address"]: each["link"] for each in peer_of(node, name)["endpoints"]
            if each["source"] != "earlier"}


def wait_endpoint(node, address, name="nas"):
    """Only looks: it is a beacon or a hello that must bring the news."""
    wait_for(lambda: address in endpoints(node, name), f"{node.name} to learn of {address}")


def move(end, address):
    end.host.ip(f"addr del {end.addresses[0]} dev {end.interface}",
                f"addr add {address} dev {end.interface}")
    end.addresses = [address]
