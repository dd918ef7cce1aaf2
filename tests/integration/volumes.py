"""Mounts real file systems, through FUSE, in a host's own mount namespace."""

import os
import shutil

from netlab import Unavailable, wait_for


def _serve(host, folder, *argv, env=None):
    if not shutil.which(argv[0], path="/usr/sbin:/usr/bin:/sbin:/bin"):
        raise Unavailable(f"{argv[0]} is not installed")
    if os.geteuid() or not os.access("/dev/fuse", os.R_OK | os.W_OK):
        raise Unavailable("mounting a FUSE file system needs root and /dev/fuse")
    folder.mkdir(parents=True, exist_ok=True)
    host.spawn(*argv, env={"HOME": str(folder.parent), **(env or {})})
    wait_for(lambda: host.run("mountpoint", "-q", folder, check=False).returncode == 0,
             f"{argv[0]} to mount {folder}")
    return host.path(folder)


def bindfs(host, folder):
    """Each returns the caller's way into the volume."""
    backing = folder.with_name(f"{folder.name}.backing")
    backing.mkdir(parents=True)
    return _serve(host, folder, "bindfs", "-f", backing, folder)


def caching_bindfs(host, folder, env):
    """The kernel keeps its files' pages from one open to the next. `env` is the server's."""
    backing = folder.with_name(f"{folder.name}.backing")
    backing.mkdir(parents=True)
    return _serve(host, folder, "bindfs", "-f", "-o", "kernel_cache", backing, folder, env=env)


def rclone(host, folder):
    """Its files can be written only from start to end."""
    backing = folder.with_name(f"{folder.name}.backing")
    backing.mkdir(parents=True)
    return _serve(host, folder, "rclone", "mount", "--quiet", "--allow-other", backing, folder)


def exfat(host, folder, size=64 << 20):
    if os.geteuid():
        raise Unavailable("a loop device needs root")
    image = folder.with_name(f"{folder.name}.image")
    image.parent.mkdir(parents=True, exist_ok=True)
    with image.open("wb") as file:
        file.truncate(size)
    host.run("mkfs.exfat", image)
    device = host.run("losetup", "--find", "--show", image).stdout.strip()
    try:
        return _serve(host, folder, "sh", "-c",
                      'exec mount.exfat-fuse -d "$0" "$1" >/dev/null 2>&1', device, folder)
    finally:
        host.run("losetup", "--detach", device)  # takes effect when the volume lets go of it
