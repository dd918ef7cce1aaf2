"""A live systemd: a container that has this machine's /usr, read-only, and loopback alone."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from netlab.node import BUILD, REPOSITORY
from netlab.util import wait_for

BIN = "/opt/fourwire/bin"
USERS = {"root": 0, "ann": 1000, "bob": 1001, "messagebus": 100}
FILES = {
    "etc/os-release": "ID=test\n",
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
    "etc/passwd": "".join(f"{name}:x:{id}:{id}::/home/{name}:/bin/sh\n"
                          for name, id in USERS.items()),
    "etc/group": "".join(f"{name}:x:{id}:\n" for name, id in USERS.items()),
    "etc/pam.d/systemd-user": "account required pam_permit.so\nsession optional pam_systemd.so\n",
    "etc/pam.d/sudo": "account required pam_permit.so\nsession required pam_permit.so\n",
    "etc/sudoers": "Defaults !fqdn, !use_pty\nann ALL=(ALL) NOPASSWD: ALL\n",
    "etc/nsswitch.conf": "hosts: files myhostname\n",
    "etc/ld.so.conf": "/opt/fourwire/lib\n",
    "etc/systemd/system/test.target":
        "[Unit]\nWants=dbus.service systemd-logind.service systemd-journald.service\n",
}


class Machine:
    def __init__(self, folder):
        self.root, self.console = folder / "root", folder / "console"
        self.init = None
        for name, text in FILES.items():
            self.write(name, text)
        for name in "bin", "sbin", "lib", "lib64":
            (self.root / name).symlink_to(f"usr/{name}")
        (self.root / "usr").mkdir()
        for name, id in USERS.items():
            (self.root / "home" / name).mkdir(parents=True)
            os.chown(self.root / "home" / name, id, id)
        shutil.copytree(BUILD / "bin", self.root / BIN[1:])
        shutil.copytree(BUILD / "lib", self.root / "opt/fourwire/lib")
        for source, kind in ("systemd", "user"), ("systemd-system", "system"):
            for unit in (REPOSITORY / "packaging" / source).iterdir():
                self.write(f"etc/systemd/{kind}/{unit.name}",
                           unit.read_text().replace("/usr/bin/", f"{BIN}/"))
        self.write("var/lib/systemd/linger/ann", "")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def boot(self):
        # Without a systemd outside to make it a scope, the container needs cgroups of its own.
        hosted = Path("/run/systemd/system").exists()
        tops = [Path("/sys/fs/cgroup", name) for name in ("", "unified", "systemd")]
        self.cgroups = [top / f"fourwire-test-{os.getpid()}" for top in tops
                        if not hosted and (top / "cgroup.procs").exists()]

        def join_cgroups():
            for cgroup in self.cgroups:
                cgroup.mkdir()
                (cgroup / "cgroup.procs").write_text("0")
        with self.console.open("w") as console:
            self.nspawn = subprocess.Popen(
                ["systemd-nspawn", "--directory", self.root, "--bind-ro=/usr", "--private-network",
                 f"--machine=fourwire-test-{os.getpid()}", "--register=no", "--link-journal=no",
                 "--resolv-conf=off", "--timezone=off", "--console=read-only",
                 "--system-call-filter=seccomp landlock_create_ruleset landlock_add_rule "
                 "landlock_restrict_self", *([] if hosted else ["--keep-unit"]),
                 "--boot", "systemd.unit=test.target", "systemd.firstboot=off"],
                # Under version 1, a container's systemd never learns that a cgroup is empty.
                env={**os.environ, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
                stdin=subprocess.DEVNULL, stdout=console, stderr=console, preexec_fn=join_cgroups)
        self.init = wait_for(self._find_init, "systemd to start", timeout=60)
        self.await_unit("test.target", "root")
        self.await_unit("default.target", "ann")
        # The container has a /dev of its own, and no udev to give this the usual mode.
        self.run("sh", "-ec", "cd /dev/net; rm -f tun; mknod -m 666 tun c 10 200", user="root")

    def _find_init(self):
        assert self.nspawn.poll() is None, self.console.read_text()
        pid = self.nspawn.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            if Path(f"/proc/{child}/root/run/systemd/private").exists():
                return int(child)

    def halt(self):
        """Every process of the container ends with its first."""
        if self.nspawn.poll() is None:
            os.kill(self.init or self.nspawn.pid, signal.SIGKILL)
        self.nspawn.wait(60)
        for cgroup in self.cgroups:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)

    def run(self, *argv, user="ann", code=0):
        """Both outputs of a command; fails unless it exits with `code`, or that is None."""
        id = USERS[user]
        done = subprocess.run(
            ["nsenter", f"--target={self.init}", "--all", f"--setuid={id}", f"--setgid={id}", "env",
             "-i", f"--chdir=/home/{user}", f"PATH={BIN}:/usr/sbin:/usr/bin", f"HOME=/home/{user}",
             f"XDG_RUNTIME_DIR=/run/user/{id}", *map(str, argv)], stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
        assert code in (None, done.returncode), f"{argv}: {done.stdout}"
        return done.stdout.strip()

    def json(self, *argv, **options):
        return json.loads(self.run("fourwire", *argv, "--json", **options).splitlines()[-1])

    def systemctl(self, *argv, user="ann", **options):
        return self.run("systemctl", "--system" if user == "root" else "--user", *argv, user=user,
                        **options)

    def show(self, unit, name, user="ann"):
        return self.systemctl("show", "--value", "-p", name, unit, user=user, code=None)

    def await_unit(self, unit, user="ann", state="active"):
        wait_for(lambda: self.show(unit, "ActiveState", user) == state, f"{unit} to be {state}",
                 timeout=60, every=0.1)


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    if os.geteuid():
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse("systemd-nspawn needs root")
    made = Machine(tmp_path_factory.mktemp("systemd"))
    try:
        made.boot()
        yield made
    finally:
        made.halt()
