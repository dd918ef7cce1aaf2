"""What `doctor` says of a node, its wires and its peers."""

from trees import MiB, make_file


def findings(node, level, code):
    """The findings of that level about the peer, as text."""
    report = node.json("doctor", "nas", code=code)
    assert report["ok"] == (code == 0)
    return " ".join(f"{found['text']} {found['advice']}" for found in report["findings"]
                    if found["level"] == level and found["subject"] == "nas")


def test_doctor_works_with_the_stack_down(lab):
    node = lab.node(lab.host("desk"))
    node.configure(f"[shares]\nfootage = {node.files}/gone")
    (node.home / "key.pem").chmod(0o644)
    said = node.run("doctor", code=1).out
    assert "fourwire up --detach" in said and "chmod 600" in said and "'footage'" in said
    node.configure("[node]\nprot = 1")
    assert "prot" in node.run("doctor", code=1).out
    node.run("doctor", "nobody", code=2)


def test_doctor_finds_a_folder_that_others_can_write(lab):
    node = lab.node(lab.host("desk"))
    for mode, warned in (0o755, False), (0o775, True), (0o757, True):
        node.home.chmod(mode)
        assert ("chmod go-w" in node.run("doctor", code=1).out) == warned


def test_doctor_finds_a_blocked_port_a_missing_pairing_and_a_stopped_peer(pair):
    assert "ethernet on eth0 answers" in findings(pair.a, "ok", 0)
    pair.b.host.nft("""table inet wall { chain arriving {
        type filter hook input priority 0; tcp dport 5201 drop; }; }""")
    assert "allow TCP port 5201" in findings(pair.a, "problem", 1)
    pair.b.host.nft("delete table inet wall")
    pair.b.run("peer", "remove", "desk")
    assert "nas has not paired back" in findings(pair.a, "problem", 1)
    pair.b.down()
    assert "fourwire up --detach" in findings(pair.a, "problem", 1)


def test_doctor_finds_a_one_sided_cable_and_a_full_inbox(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.wire(desk, nas, "ethernet", b_kind="thunderbolt")
    inbox = nas.tmpfs(lab.folder / "small", "2m")
    a, b = lab.node(desk), lab.node(nas, config=f"[node]\ninbox = {lab.folder}/small")
    a.pair(b)
    b.up()
    a.up().wait_route(b, "ethernet")
    assert "`eth0 = thunderbolt` under [links] here" in findings(a, "warning", 0)
    make_file(inbox / "ballast", 2 * MiB)
    assert "full" in findings(a, "problem", 1)
