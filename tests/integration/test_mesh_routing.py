"""Real nodes take the path that they should. How soon is asserted in tests/unit/mesh/, on a
virtual clock, and measured by `make bench-routing`."""

from netlab import wait_for
from netlab.triangle import Triangle
from sending import by_link, start_send
from trees import MiB, assert_same, make_file

PATIENCE = 120


class Traffic:
    """Keeps a file on its way from desk to nas, and checks each that arrives."""

    def __init__(self, triangle):
        self.triangle, self.number = triangle, 0
        self.start()

    def start(self):
        self.number += 1
        desk = self.triangle.desk
        self.source = make_file(desk.files / f"film{self.number}", 6 * MiB, seed=self.number)
        self.job = start_send(desk, self.source, "--limit", "1M")

    def finish(self):
        assert list(by_link(self.job.wait(timeout=PATIENCE).json)) == ["mesh"]
        assert_same(self.source, self.triangle.nas.inbox / self.source.name)

    def wait_on(self, path, wire):
        """Until both ends name the path, and a file's bytes cross its wire."""
        def holds(check):
            if not self.job.is_running():
                self.finish()
                self.start()
            return check()
        wait_for(lambda: holds(lambda: self.triangle.path() == path), path, PATIENCE, every=0.3)
        goal = wire.bytes() + MiB // 4
        wait_for(lambda: holds(lambda: wire.bytes() > goal), f"bytes on {path}", PATIENCE)


def test_files_follow_the_best_path_through_a_late_relay_a_cut_a_faster_link_and_loss(mesh):
    triangle = Triangle(mesh)
    mesh.up(triangle.desk, triangle.nas)
    triangle.wait("direct")
    wait_for(lambda: triangle.desk.route(triangle.nas)["kind"] == "mesh", "a route", PATIENCE, 0.3)
    assert mesh.peer(triangle.desk, triangle.nas)["rtt_ms"] >= 264
    traffic = Traffic(triangle)

    mesh.up(triangle.relay, only=["mesh"])
    traffic.wait_on("relay", triangle.far)
    triangle.far.cut()
    traffic.wait_on("direct", triangle.direct)
    triangle.far.mend()
    traffic.wait_on("relay", triangle.far)
    triangle.direct.delay(20)
    traffic.wait_on("direct", triangle.direct)
    triangle.direct.cut(20)
    traffic.wait_on("relay", triangle.far)
    traffic.finish()


def test_nodes_behind_two_nats_meet_through_a_third_while_it_relays(mesh):
    internet = mesh.lab.switch()
    left, right = mesh.node("left"), mesh.node("right")
    hub = mesh.node("hub")
    mesh.behind_nat(left.host, internet, "203.0.113.1/24")
    mesh.behind_nat(right.host, internet, "203.0.113.2/24")
    mesh.plug(hub.host, internet, "203.0.113.3/24")
    mesh.pair(left, right, hub)
    mesh.up(left, right, hub, only=["mesh"])
    for one, other in (left, right), (right, left):
        mesh.wait_ping(one, other, size=1352)
        assert mesh.wait(one, other, via="hub")["tunnel"] == "down"

    hub.configure("[mesh]\nrelay = false")
    hub.reload()
    mesh.wait(left, right, state="down")
    mesh.wait_ping(left, hub)
    assert not mesh.ping(left, right, timeout=0.3)
    hub.configure("[mesh]\nrelay = true")
    hub.reload()
    mesh.wait_ping(left, right)


def learned(node):
    """What it routes through the mesh, besides nodes' prefixes, and whether its host does too."""
    return {(route["to"], route["from"] or ""): route["installed"]
            for route in node.json("mesh", "routes")["routes"]
            if route["selected"] and route["source"] == "babel" and route["to"][:5] != "fdf4:"}


def test_subnets_and_a_default_serve_only_nodes_that_accept_them(mesh):
    """laptop - shy - home - outside, where shy relays routes that it does not take."""
    laptop = mesh.node("laptop", "accept_routes = true\naddress = 10.9.0.1")
    shy = mesh.node("shy", "address = 10.9.0.2")
    mine = mesh.address(laptop).replace("::1", "::/64")
    home = mesh.node("home", "exit = true\nnat = true\naddress = 10.9.0.3\nannounce = 0.0.0.0/0, "
                             f"2001:db8:1::/64, 2001:db8:2::/64 from {mine}")
    outside = mesh.lab.host("outside")
    mesh.link(laptop, shy)
    mesh.link(shy, home)
    mesh.pair(laptop, shy, home)
    mesh.lab.wire(home.host, outside, addresses=[
        [f"198.51.100.{n}/24", f"2001:db8:1::{n}/64", f"2001:db8:2::{n}/64"] for n in (1, 2)])
    mesh.up(laptop, shy, home, only=["mesh"])

    announced = [("0.0.0.0/0", ""), ("2001:db8:1::/64", ""), ("2001:db8:2::/64", mine)]
    for node, other, taken in (laptop, "10.9.0.2/32", True), (shy, "10.9.0.1/32", False):
        expected = {(other, ""): True, ("10.9.0.3/32", ""): True, **dict.fromkeys(announced, taken)}
        wait_for(lambda: learned(node) == expected, f"{node.name}'s routes", PATIENCE, 0.1)
    for address in "198.51.100.2", "2001:db8:1::2", "2001:db8:2::2":
        mesh.wait_ping(laptop, address, sender=mesh.address(laptop) if ":" in address else None)
        assert not mesh.ping(shy, address, timeout=0.2)

    # Even a node that accepts it has no use of a route for another's source addresses.
    shy.configure("[mesh]\naccept_routes = true")
    shy.reload()
    mesh.wait_ping(shy, "2001:db8:1::2", sender=mesh.address(shy))
    assert not mesh.ping(shy, "2001:db8:2::2", sender=mesh.address(shy), timeout=0.3)

    home.configure("[mesh]\nannounce = 2001:db8:1::/64")
    home.reload()
    wait_for(lambda: set(learned(laptop)) & set(announced) == {announced[1]}, "the retraction",
             PATIENCE, 0.1)
    assert not mesh.ping(laptop, "198.51.100.2", timeout=0.3)
