"""A real Linux kernel under QEMU, for what the machine's own may lack: ESP and SRv6.

It has busybox, iproute2 and strongSwan, and a shell on its serial port. Emulation says nothing
about speed.
"""

import os
import re
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Mapping

from .host import Host
from .initramfs import Initramfs
from .node import PEERS
from .strongswan import CHARON, PLUGINS, daemon_conf
from .util import LabError, Unavailable, need, wait_for

if TYPE_CHECKING:
    from .lab import Lab

QEMU = "qemu-system-x86_64"
UNWINDER = "/lib/x86_64-linux-gnu/libgcc_s.so.1"  # the C library loads it to cancel a thread
MODULES = ("virtio_pci virtio_net virtio_rng vrf sha512_generic jitterentropy_rng ctr drbg "
           "ghash_generic gcm seqiv esp4 esp6 xfrm_user xfrm_interface").split()
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/sbin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in {modules}; do insmod $module; done
# The shell prefers its own programs to those on the path, but not to a function.
ip() {{ {ip} "$@"; }}
stty -echo
echo "<0:0>"
while read -r number line; do
    (eval "$line") </dev/null 2>&1
    echo "<$number:$?>"
done
"""


class Guest:
    def __init__(self, lab: "Lab", host: Host, taps: int, files: Mapping[str, str]) -> None:
        """Starts to boot it. Its ethN is the host's tapN; `files` maps paths to their contents."""
        kernel = next(PEERS.glob("kernel/boot/vmlinuz-*-amd64"), None)
        if not kernel or not (PEERS / "busybox").exists() or os.uname().machine != "x86_64":
            raise Unavailable("needs an x86-64 machine, and `scripts/peers kernel busybox`")
        need(QEMU)
        folder = lab.folder / f"guest-{host.pid}"
        folder.mkdir()
        self._pack(files).write(folder / "initramfs")
        devices = ["-device", "virtio-rng-pci"]
        for n in range(taps):
            host.ip(f"tuntap add tap{n} mode tap", f"link set tap{n} up")
            devices += ["-netdev", f"tap,id=n{n},ifname=tap{n},script=no,downscript=no",
                        "-device", f"virtio-net-pci,netdev=n{n},romfile="]
        self.console = folder / "console.log"
        self._commands = 0
        with self.console.open("wb") as console:
            self._process = host.spawn(
                QEMU, "-accel", "tcg", "-m", "256", "-nodefaults", "-display", "none", "-no-reboot",
                "-serial", "stdio", "-kernel", kernel, "-initrd", folder / "initramfs", "-append",
                "console=ttyS0 quiet loglevel=1 panic=-1 no_timer_check cryptomgr.notests "
                "mitigations=off", *devices, stdin=subprocess.PIPE, stdout=console, stderr=console)

    @staticmethod
    def _pack(files: Mapping[str, str]) -> Initramfs:
        root = Initramfs()
        for name in ("/proc", "/sys", "/dev", "/var/run", "/run"):
            root.folder(name)
        root.file("/bin/busybox", (PEERS / "busybox/bin/busybox").read_bytes())
        plugins = [Path(CHARON).parent / "plugins" / f"libstrongswan-{name}.so"
                   for name in [*PLUGINS.split(), "kernel-netlink", "socket-default", "vici"]]
        root.programs(need(CHARON), need("swanctl"), need("ip"), UNWINDER, *map(str, plugins))
        root.file("/etc/strongswan.conf", daemon_conf("/charon.log", "install_routes = no", False))
        modules = root.modules(PEERS / "kernel/lib/modules", MODULES)
        root.file("/init", INIT.format(modules=" ".join(modules), ip=need("ip")))
        for name, contents in files.items():
            root.file(name, contents)
        return root

    def _answer(self, number: int, what: str) -> tuple[str, int]:
        before = f"<{number - 1}:\\d+>\n" if number else ""

        def check() -> "re.Match[str] | None":
            text = self.console.read_text(errors="replace")
            if self._process.poll() is not None:
                raise LabError(f"the guest has stopped:\n{text[-3000:]}")
            return re.search(f"{before}(.*)<{number}:(\\d+)>\n", text, re.DOTALL)
        found = wait_for(check, what, 240)
        return found[1], int(found[2])

    def run(self, *commands: str) -> str:
        """Runs shell commands until one fails, which is an error. Returns what they printed."""
        self._answer(self._commands, "the guest to boot")
        self._commands += 1
        assert self._process.stdin
        self._process.stdin.write(f"{self._commands} {' && '.join(commands)}\n".encode())
        self._process.stdin.flush()
        printed, code = self._answer(self._commands, f"the guest to run {commands[0]}")
        if code:
            raise LabError(f"guest: {' && '.join(commands)} gave {code}: {printed}")
        return printed
