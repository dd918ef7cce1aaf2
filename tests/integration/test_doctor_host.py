"""What `doctor` says of Thunderbolt cables, Tailscale, and the permissions of macOS."""

import shutil
from pathlib import Path

import pytest

from netlab.machine import build_library
from netlab.util import wait_for


def said(node, subject, report=None):
    return [f"{found['level']}: {found['text']} -> {found['advice']}"
            for found in (report or node.json("doctor", code=None))["findings"]
            if found["subject"] == subject and found["level"] != "ok"]


def test_doctor_leads_from_a_bare_cable_to_a_working_interface(lab):
    host = lab.host("desk")
    node, bus = lab.node(host), lab.folder / "bus"

    def write(name, text):
        (bus / "thunderbolt" / name).parent.mkdir(parents=True, exist_ok=True)
        (bus / "thunderbolt" / name).write_text(text + "\n")

    def expect(*parts):
        [finding] = said(node, "thunderbolt")
        assert all(part in finding for part in parts), finding
    write("devices/0-0/uevent", "DEVTYPE=thunderbolt_device")
    write("devices/0-3/uevent", "DEVTYPE=thunderbolt_device")  # a dock
    host.run("mount", "--bind", bus, "/sys/bus")
    host.run("mount", "-t", "tmpfs", "tmpfs", "/sys/module")
    assert not said(node, "thunderbolt")

    write("devices/0-1/uevent", "DEVTYPE=thunderbolt_xdomain")
    write("devices/0-1/device_name", "studio")
    expect("problem: studio is on a cable", "not loaded", "sudo modprobe thunderbolt-net")
    write("drivers/thunderbolt-net/uevent", "")
    write("devices/0-1.0/key", "targetdm")
    expect("warning", "offers no network", "Thunderbolt Bridge")
    write("devices/0-1.1/key", "network")
    expect("problem", "no interface")
    write("devices/0-1.1/net/tb0/uevent", "")
    host.ip("link add tb0 type veth peer name far", "link set tb0 addrgenmode none")
    expect("problem", "tb0 is down", "`sudo ip link set tb0 up`")
    host.ip("link set tb0 up")
    expect("warning", "no carrier")
    host.ip("link set far up")
    expect("problem", "tb0 has no address", "ip address add 169.254.10.1/16 dev tb0")
    host.ip("address add 169.254.10.1/16 dev tb0")
    assert not said(node, "thunderbolt")

    host.ip("address flush dev tb0", "link add br0 type bridge", "link set br0 addrgenmode none",
            "link set tb0 master br0", "link set br0 up")
    expect("br0 has no address")
    host.ip("address add 169.254.10.1/16 dev br0")
    assert not said(node, "thunderbolt")


@pytest.mark.linux_only("finds a process through /proc")
def test_doctor_explains_a_tailscale_without_an_interface(lab):
    host = lab.host("desk")
    node, elsewhere = lab.node(host), lab.node(lab.host("nas"))
    assert not said(node, "tailnet")
    host.spawn(shutil.copy(shutil.which("sleep"), lab.folder / "tailscaled"), "600")
    [finding] = wait_for(lambda: said(node, "tailnet"))
    assert "userspace mode" in finding and "--tun=userspace-networking" in finding
    assert not said(elsewhere, "tailnet")
    host.ip("tuntap add tailscale0 mode tun")
    assert not said(node, "tailnet")


@pytest.mark.parametrize("macos", [True, False])
def test_a_denied_permission_is_named_on_a_mac_alone(make_pair, tmp_path, macos):
    pair = make_pair("ethernet", up=False)
    source = Path(__file__).with_name("as_macos.c").read_text()
    (tmp_path / "shim.c").write_text(source if macos else source.replace('"Darwin"', '"Linux"'))
    node = pair.a
    node.configure(f"[shares]\ngone = {node.files}/gone\nfootage = {node.inbox}")
    node.env["LD_PRELOAD"] = str(build_library(tmp_path / "shim.c", tmp_path))
    node.run("up", "--detach", env={"DENY_NETWORK": "1", "DENY_FOLDER": str(node.inbox)})
    report = node.json("doctor", code=1)
    assert ("Privacy & Security > Local Network" in " ".join(said(node, "nas", report))) == macos
    assert ("Privacy & Security > Files and Folders" in said(node, "inbox", report)[0]) == macos
    assert [("'footage'" in finding) for finding in said(node, "shares", report)
            if "Files and Folders" in finding] == [True] * macos
