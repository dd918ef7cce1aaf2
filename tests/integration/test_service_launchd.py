"""`fourwire service` as on a Mac, with stand-ins for launchctl and sudo."""

import plistlib
import re
import subprocess
from pathlib import Path

import pytest

from netlab.machine import build_library
from netlab.util import wait_for

# Runs what the plist says, with its environment alone.
LAUNCHCTL = """#!/usr/bin/python3
import os, pathlib, plistlib, signal, subprocess, sys
folder, verb, *rest = pathlib.Path(sys.argv[0]).parent, *sys.argv[1:]
if verb == "bootstrap":
    plist = plistlib.loads(pathlib.Path(rest[1]).read_bytes())
    job = subprocess.Popen(plist["ProgramArguments"], env=plist["EnvironmentVariables"], cwd="/",
                           stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    (folder / plist["Label"]).write_text(str(job.pid))
elif verb != "enable":
    loaded = folder / rest[0].split("/")[-1]
    if not loaded.exists():
        sys.exit(113)
    print(f"\\tpid = {loaded.read_text()}")
    if verb == "bootout":
        if os.path.exists(f"/proc/{loaded.read_text()}"):
            os.kill(int(loaded.read_text()), signal.SIGTERM)
        loaded.unlink()
"""
# Runs nothing: it notes its arguments, and keeps what would be installed.
SUDO = """#!/bin/sh
echo "$@" >>"$0.log"
case "$*" in install*.plist.new) cp "$8" "$0.plist" ;; esac
"""
ODD = "my 100% & <b> \"it's\" é"


@pytest.fixture
def mac(lab, tmp_path):
    node = lab.blank_node(lab.host("desk"))
    node.tools = node.files / "tools"
    node.tools.mkdir()
    for name, text in ("launchctl", LAUNCHCTL), ("sudo", SUDO):
        (node.tools / name).write_text(text)
        (node.tools / name).chmod(0o755)
    (node.tools / "fourwire").symlink_to(node.programs / "fourwire")
    (node.files / "passwd").write_text("ann:x:1000:1000::/:/bin/sh\n")
    node.host.run("mount", "--bind", node.files / "passwd", "/etc/passwd")
    node.home = node.files / ODD
    node.env.update(LD_PRELOAD=str(build_library(Path(__file__).with_name("as_macos.c"), tmp_path)),
                    PATH=f"{node.tools}:/usr/bin:/bin", HOME=str(node.files),
                    FOURWIRE_HOME=str(node.home))
    return node


def test_an_agent_takes_over_the_node_and_is_removed_again(mac):
    by_hand = mac.json("up", "--detach")["pid"]
    installed = mac.json("service", "install")
    file = Path(installed["file"])
    plist = plistlib.loads(file.read_bytes())
    assert file == mac.files / "Library/LaunchAgents" / f"{plist['Label']}.plist"
    assert installed["name"] == f"gui/1000/{plist['Label']}"
    assert plist["ProgramArguments"] == [f"{mac.tools}/fourwire", "up", "--home", str(mac.home)]
    assert plist["RunAtLoad"] and plist["KeepAlive"] == {"SuccessfulExit": False}
    assert "UserName" not in plist

    pid = mac.json("status")["supervisor"]["pid"]
    assert by_hand != pid == int((mac.tools / plist["Label"]).read_text())
    assert not mac.json("service", "install")["changed"]
    assert mac.json("status")["supervisor"]["pid"] == pid
    mac.run("down")
    mac.run("service", "install")
    mac.run("status")

    assert mac.json("service", "uninstall")["changed"] and not file.exists()
    assert not (mac.tools / plist["Label"]).exists()
    assert not mac.json("service", "uninstall")["changed"]
    assert not (mac.tools / "sudo.log").exists()


def test_a_running_job_is_not_interrupted(mac, lab):
    nas = lab.node(lab.host("nas"))
    lab.wire(mac.host, nas.host)
    mac.run("init", "--name", "desk")
    mac.pair(nas)
    nas.up()
    pid = mac.json("up", "--detach")["pid"]
    job = mac.start("send", "--name", "piped", "-", "nas:", stdin=subprocess.PIPE)
    job.process.stdin.write(b"first")
    job.process.stdin.flush()
    wait_for(lambda: mac.call("transfer", "state")["jobs"])
    assert "a job is running" in mac.run("service", "install").err
    assert mac.json("status")["supervisor"]["pid"] == pid
    job.wait(input=b"all of it")


def test_a_daemon_runs_as_the_user_from_a_file_of_root(mac):
    installing = mac.start("service", "install", "--boot")
    log = mac.tools / "sudo.log"
    wait_for(lambda: log.exists() and "kickstart" in log.read_text())
    mac.up()  # in launchd's place
    installing.wait()
    plist = plistlib.loads((mac.tools / "sudo.plist").read_bytes())
    assert plist["UserName"] == "ann" and plist["ProgramArguments"][-1] == str(mac.home)
    file = f"/Library/LaunchDaemons/{plist['Label']}.plist"
    assert re.search(f"install -o 0 -g 0 -m 644 .* {file}.new\nmv -f {file}.new {file}\n",
                     log.read_text())
    assert f"launchctl bootstrap system {file}\n" in log.read_text()


def test_the_mesh_helper_runs_from_a_copy_that_only_root_can_change(mac):
    mac.run("service", "install", "--mesh")
    copy = "/Library/PrivilegedHelperTools/fourwire-mesh-helper"
    plist = plistlib.loads((mac.tools / "sudo.plist").read_bytes())
    assert plist["ProgramArguments"] == [copy, "ann"] and "UserName" not in plist
    assert f"-m 755 {mac.programs}/fourwire-mesh-helper {copy}\n" in (
        mac.tools / "sudo.log").read_text()
    assert not mac.home.exists()


@pytest.mark.parametrize("name", ["two\nlines", "caf\udce9"])
def test_a_folder_that_a_plist_cannot_name_is_refused(mac, name):
    assert "not printable" in mac.run("service", "install", "--home", name, code=2).err
    assert not (mac.files / name).exists() and not (mac.files / "Library").exists()
