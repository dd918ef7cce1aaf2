"""The mesh as the one optional service: on, off, and without its privilege."""


def test_the_mesh_is_absent_until_it_is_enabled(lab):
    node = lab.node(lab.host("desk"))
    key = node.run("mesh", "key").out
    assert key.startswith("-----BEGIN PUBLIC KEY-----\n")
    assert (node.home / "mesh-key.pem").stat().st_mode & 0o777 == 0o600
    node.up()
    assert "mesh" not in node.services()
    assert "`enabled = true` under [mesh]" in node.run("mesh", "status", code=2).err
    assert node.run("mesh", "key").out == key


def test_without_the_privilege_the_other_four_carry_on(make_pair):
    pair = make_pair("ethernet", a_config="[mesh]\nenabled = true", up=False)
    desk = pair.a
    said = desk.run("up", "--detach").err
    assert "the mesh cannot start" in said
    pair.b.up()
    (desk.files / "x").write_text("x")
    desk.run("send", "x", "nas:")
    services = desk.services()
    mesh = services.pop("mesh")
    assert (mesh["state"], mesh["restarts"]) == ("failed", 0)
    assert {service["state"] for service in services.values()} == {"ready"}
    assert desk.logs("supervisor").count("going on without mesh") == 1
    assert mesh["cause"] in said
    assert mesh["cause"] in desk.run("mesh", "status", code=3).err
    assert mesh["cause"] in desk.run("reload", code=2).err
    assert mesh["cause"] in desk.run("up", "--detach").err

    desk.configure("[mesh]\nenabled = false")
    desk.reload()
    assert "mesh" not in desk.json("status")["services"]
