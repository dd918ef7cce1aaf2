"""The titles of ports, on the kernel's own devices."""


def test_ports_titled_as_on_a_mac_or_in_german_get_their_kinds(lab):
    desk = lab.host("desk")
    ports = {"en0": ("WLAN", None), "en1": ("Thunderbolt 1", "bridge0"),
             "en2": ("Thunderbolt 2", "bridge0"), "en3": ("Ethernet", None)}
    desk.ip("link add bridge0 type bridge")
    for name, (title, bridge) in ports.items():
        desk.ip(f"link add {name} type veth", f'link set {name} alias "{title}"',
                *([f"link set {name} master {bridge}"] if bridge else []))
    node = lab.node(desk)

    def kind(name):
        return next(link["kind"] for link in node.json("links")["links"]
                    if link["interface"] == name)

    assert (kind("en0"), kind("bridge0")) == ("wifi", "thunderbolt")
    desk.ip("link set en3 master bridge0")
    assert kind("bridge0") == "ethernet"
