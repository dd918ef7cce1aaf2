"""Installs Fourwire outside the checkout in each way, and sends a file with what was installed."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from netlab import Lab
from netlab.node import BUILD, REPOSITORY

PROGRAMS = {"fourwire", "fourwire-discovery", "fourwire-router", "fourwire-gateway",
            "fourwire-transfer", "fourwire-mesh", "fourwire-ui", "fourwire-selftest"}
# An outer make's variables must not reach the makes under test.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}


def run(*argv, cwd=REPOSITORY):
    done = subprocess.run(argv, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True,
                          timeout=900)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


@pytest.fixture
def lab():
    with Lab() as made:
        yield made


def send_a_file(lab, host, path):
    """Two nodes on the host's loopback, run from the given PATH by an ordinary user."""
    def fourwire(name, *args):
        return host.run("fourwire", *args, root=False, cwd=lab.folder,
                        env={"PATH": path, "FOURWIRE_HOME": str(lab.folder / name)}).stdout

    for port, name in enumerate(("desk", "nas"), 5201):
        fourwire(name, "init", "--name", name)
        with (lab.folder / name / "fourwire.conf").open("a") as config:
            config.write(f"\n[node]\nport = {port}\n[links]\nlo = ethernet\n")
    for name, other in (("desk", "nas"), ("nas", "desk")):
        fourwire(name, "peer", "add", fourwire(other, "id").strip())
        fourwire(name, "up", "--detach")
    content = os.urandom(3 << 20)
    (lab.folder / "clip").write_bytes(content)
    fourwire("desk", "send", "clip", "nas:")
    assert (lab.folder / "nas/inbox/clip").read_bytes() == content
    for name in ("desk", "nas"):
        fourwire(name, "down")


def check_contents(root, prefix, zsh):
    """`root` is where the files are, and `prefix` where they are meant to be."""
    assert files_under(root / "bin") == PROGRAMS
    assert (root / "share/bash-completion/completions/fourwire").is_file()
    assert (root / "share/zsh" / zsh / "_fourwire").is_file()
    for page in ("fourwire", "fourwire.conf"):
        assert page in run("man", "--manpath", root / "share/man", page)
    assert (root / "lib/libnss_fourwire.so.2").is_file()
    units = list(root.glob("*/systemd/user/*.service"))
    assert units
    for unit in [*units, root / "lib/systemd/system/fourwire-mesh@.service"]:
        program = Path(shlex.split(unit.read_text().partition("\nExecStart=")[2].split("\n")[0])[0])
        assert program.parent == prefix / "bin" and program.name in PROGRAMS


def test_install_from_a_clone(lab):
    """It has the last commit only, so this also finds files that were never added to Git."""
    clone, prefix = lab.folder / "clone", lab.folder / "prefix"
    run("git", "clone", "--quiet", "--depth", "1", REPOSITORY.as_uri(), clone)
    run("make", f"-j{os.cpu_count()}", "install", f"PREFIX={prefix}", "CFLAGS=-O0", cwd=clone)
    assert not run("git", "status", "--porcelain", cwd=clone)
    shutil.rmtree(clone)
    check_contents(prefix, prefix, "site-functions")
    send_a_file(lab, lab.host("machine"), f"{prefix}/bin")


def test_destdir_and_uninstall(tmp_path):
    stage = tmp_path / "a stage"
    (stage / "opt/fw/share").mkdir(parents=True)
    (stage / "opt/fw/share/other").touch()
    where = [f"BUILD={BUILD.relative_to(REPOSITORY)}", f"DESTDIR={stage}", "PREFIX=/opt/fw"]
    run("make", "install", *where)
    check_contents(stage / "opt/fw", Path("/opt/fw"), "site-functions")
    run("make", "uninstall", *where)
    assert files_under(stage) == {"opt/fw/share/other"}


def test_deb(lab):
    run("make", "deb", f"BUILD={BUILD.relative_to(REPOSITORY)}")
    version = (REPOSITORY / "VERSION").read_text().strip()
    package = BUILD / f"fourwire_{version}_{run('dpkg', '--print-architecture').strip()}.deb"
    depends = run("dpkg-deb", "--field", package, "Depends")
    for library in ("libc6", "libzmq", "libssl", "libmicrohttpd", "libmsgpack", "libxxhash",
                    "libzstd", "libsqlite3", "libxml2", "libminiupnpc", "libnatpmp"):
        assert library in depends

    # A root of its own, with this machine's list of packages, against which dpkg checks Depends.
    root = lab.folder / "root"
    for folder in ("info", "updates"):
        (root / "var/lib/dpkg" / folder).mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", root / "var/lib/dpkg")
    shutil.copy("/var/lib/dpkg/info/format", root / "var/lib/dpkg/info")
    host = lab.host("machine")
    dpkg = ["dpkg", f"--root={root}", f"--log={lab.folder}/dpkg.log", "--path-include=*"]
    host.run(*dpkg, "--install", package)
    assert not host.run(*dpkg, "--verify", "fourwire").stdout
    check_contents(root / "usr", Path("/usr"), "vendor-completions")
    send_a_file(lab, host, f"{root}/usr/bin")
    host.run(*dpkg, "--purge", "fourwire")
    assert not files_under(root / "usr")
