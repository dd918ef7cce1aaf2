"""A volume that can clone: XFS on a loop device."""

import os
from pathlib import Path

from .host import Host
from .util import Unavailable, need


def mount_xfs(host: Host, folder: Path, size: int) -> Path:
    """Mounts it at `folder` for as long as the host lasts, and returns the caller's way into it.
    It takes at least 300 MiB, of which only what is written costs space."""
    if os.geteuid() or "\txfs\n" not in Path("/proc/filesystems").read_text():
        raise Unavailable("a volume that clones needs root, and XFS in the kernel")
    image = folder.with_name(f"{folder.name}.image")
    folder.mkdir(parents=True, exist_ok=True)
    with image.open("wb") as file:
        file.truncate(size)
    host.run(need("mkfs.xfs"), "-q", "-m", "reflink=1", image)
    host.run("mount", "-o", "loop", image, folder)
    return host.path(folder)
