"""A host: a network namespace with no route out, and a mount namespace with a private /run."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from .keeper import Keeper
from .util import PATH, LabError, Word, word

USER_ID = 1000

# sysfs shows the namespace that mounted it, but some containers refuse a second mount.
SETUP = """mount -t tmpfs tmpfs /run
mount -t sysfs sysfs /sys || true
echo 0 > /proc/sys/net/ipv6/conf/all/accept_dad
echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
ip link set lo up"""

# Only this lab can have put a process into the host's anonymous network namespace.
CLEANUP = """for _ in 1 2 3 4 5 6 7 8 9; do
    found=
    for p in /proc/[0-9]*; do
        [ "$p" != /proc/$$ ] && [ "$p/ns/net" -ef /proc/$$/ns/net ] && kill -9 "${p#/proc/}" &&
            found=1
    done
    [ "$found" ] || break
    sleep 0.02
done"""

MAKE_SOCKET = """import socket, sys
back, *shape = map(int, sys.argv[1:])
made = socket.socket(*shape)
socket.send_fds(socket.socket(fileno=back), [b"."], [made.fileno()])"""


class Host:
    def __init__(self, name: str, user_namespace: Optional[int]) -> None:
        """`user_namespace` is a process of the one in which this user counts as root, if needed."""
        self.name = name
        self._user = ["-U", "--preserve-credentials"] if user_namespace else []
        outer = ["nsenter", "-t", str(user_namespace), *self._user] if user_namespace else []
        self._keeper = Keeper([*outer, "unshare", "-n", "-m"], SETUP, CLEANUP)
        self._ordinary: Optional[Keeper] = None
        self._children: list["subprocess.Popen[Any]"] = []
        self.pid = self._keeper.pid

    def command(self, argv: Sequence[Word], *, root: bool = True, cwd: Optional[Word] = None,
                env: Optional[Mapping[str, str]] = None) -> list[str]:
        """The command line that runs argv here, with `env` added to the environment.

        Each wrapper replaces itself with the next, so the process id is that of argv. Without
        `root` it runs as an ordinary user, with no capability, who owns the caller's files.
        """
        enter = ["nsenter", "-t", str(self.pid), *self._user, "-n", "-m"]
        if not root:
            if not self._ordinary:
                self._ordinary = Keeper(
                    [*enter, "unshare", f"--map-user={USER_ID}", f"--map-group={USER_ID}"])
            enter += ["nsenter", "-t", str(self._ordinary.pid), "-U", "--preserve-credentials"]
        variables = [f"{name}={value}" for name, value in {"PATH": PATH, **(env or {})}.items()]
        return [*enter, "env", "-C", word(cwd or os.getcwd()), *variables, *map(word, argv)]

    def run(self, *argv: Word, check: bool = True, root: bool = True, cwd: Optional[Word] = None,
            env: Optional[Mapping[str, str]] = None, input: Optional[str] = None,
            timeout: float = 60) -> "subprocess.CompletedProcess[str]":
        done = subprocess.run(self.command(argv, root=root, cwd=cwd, env=env), input=input or "",
                              capture_output=True, errors="surrogateescape", timeout=timeout)
        if check and done.returncode:
            raise LabError(f"{self.name}: {' '.join(map(word, argv))} gave {done.returncode}: "
                           f"{done.stdout}{done.stderr}")
        return done

    def spawn(self, *argv: Word, root: bool = True, cwd: Optional[Word] = None,
              env: Optional[Mapping[str, str]] = None, **options: Any) -> "subprocess.Popen[Any]":
        """Starts a process that ends with the host at the latest. `options` go to Popen."""
        options.setdefault("stdin", subprocess.DEVNULL)
        child = subprocess.Popen(self.command(argv, root=root, cwd=cwd, env=env), **options)
        self._children.append(child)
        return child

    def ip(self, *lines: str) -> None:
        """Runs ip commands: host.ip("addr add 10.0.0.1/24 dev eth0", "link set eth0 up")."""
        self.run("ip", "-batch", "-", input="\n".join(lines) + "\n")

    def nft(self, rules: str) -> None:
        self.run("nft", "-f", "-", input=rules)

    def sysctl(self, name: str, value: Word) -> None:
        self.run("tee", "/proc/sys/" + name.replace(".", "/"), input=word(value))

    def interface(self, name: str) -> dict[str, Any]:
        """What `ip -json address` says of it."""
        shown: dict[str, Any] = json.loads(self.run("ip", "-j", "addr", "show", name).stdout)[0]
        return shown

    def counters(self, interface: str) -> tuple[int, int]:
        """Bytes received and sent; zeros if there is no such interface."""
        for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines():
            name, _, numbers = line.partition(":")
            if name.strip() == interface:
                return int(numbers.split()[0]), int(numbers.split()[8])
        return 0, 0

    def socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM,
               protocol: int = 0) -> socket.socket:
        """A socket of this host's network, for use in the calling process."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            argv: list[Word] = [sys.executable, "-ISc", MAKE_SOCKET, theirs.fileno(), int(family),
                                int(kind), protocol]
            subprocess.run(self.command(argv), pass_fds=[theirs.fileno()], check=True, timeout=30)
            made = socket.socket(family, kind, protocol, socket.recv_fds(ours, 1, 1)[1][0])
        made.settimeout(15)
        return made

    def tmpfs(self, folder: Path, size: str = "50%") -> Path:
        """Mounts a volume that only this host sees, and returns the caller's way into it."""
        folder.mkdir(parents=True, exist_ok=True)
        self.run("mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", folder)
        return self.path(folder)

    def path(self, path: Path) -> Path:
        """The caller's way to an absolute path as this host sees it."""
        return Path(f"/proc/{self.pid}/root{path}")

    def close(self) -> None:
        if self._ordinary:
            self._ordinary.close()
        self._keeper.close()
        for child in self._children:
            child.kill()
            child.wait()
