"""A slow drive: ext4 on a loop device, whose image is served at the pace of drive.c."""

import os
import shutil
import struct
from pathlib import Path

from .host import Host
from .machine import build_library
from .util import PATH, Unavailable, wait_for

MODEL = struct.Struct("4q")


class Drive:
    """Mounted at `folder` in the host, which the caller reaches as `path`. It says that it spins
    or not, and is as fast as its image until pace() is called."""

    def __init__(self, host: Host, folder: Path, size: int, spins: bool) -> None:
        if os.geteuid() or not os.access("/dev/fuse", os.R_OK | os.W_OK):
            raise Unavailable("a slow drive needs root, loop devices and /dev/fuse")
        if not shutil.which("bindfs", path=PATH):
            raise Unavailable("bindfs is not installed")
        self._host, self.folder, self.path = host, folder, host.path(folder)
        work = folder.with_name(f"{folder.name}.drive")
        backing, served = work / "backing", work / "served"
        for each in (folder, backing, served):
            each.mkdir(parents=True)
        self._model = work / "model"
        self._model.write_bytes(bytes(MODEL.size))
        with (backing / "image").open("wb") as image:
            image.truncate(size)
        host.run("mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0", backing / "image")
        shim = build_library(Path(__file__).with_name("drive.c"), work)
        host.spawn("bindfs", "-f", "-o", "direct_io,big_writes", backing, served,
                   env={"LD_PRELOAD": str(shim), "DRIVE_MODEL": str(self._model)})
        wait_for(host.path(served / "image").exists, "bindfs to serve the image")
        self._device = host.run("losetup", "--find", "--show", served / "image").stdout.strip()
        self._flag = Path("/sys/block", Path(self._device).name, "queue/rotational")
        self._flag_before = self._flag.read_text()
        try:
            self._flag.write_text(str(int(spins)))
            host.run("mount", self._device, folder)
        except BaseException:
            self._detach()
            raise

    def _detach(self) -> None:
        self._flag.write_text(self._flag_before)
        self._host.run("losetup", "--detach", self._device)

    def pace(self, bytes_a_second: int = 0, seek_ms: float = 0) -> None:
        """Also sets the counts to 0. With no rate, it takes no time."""
        with self._model.open("r+b") as model:
            model.write(MODEL.pack(bytes_a_second, int(seek_ms * 1e6), 0, 0))

    def seeks(self) -> int:
        return int(MODEL.unpack(self._model.read_bytes())[2])

    def busy_seconds(self) -> float:
        return float(MODEL.unpack(self._model.read_bytes())[3] / 1e9)

    def forget(self) -> None:
        """Writes out its files, and drops their contents from the page cache."""
        self._host.run("sync", "--file-system", self.folder)
        for file in filter(Path.is_file, self.path.rglob("*")):
            with file.open("rb") as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def __enter__(self) -> "Drive":
        return self

    def __exit__(self, *_: object) -> None:
        self.pace()
        self._host.run("umount", "--lazy", self.folder)
        self._detach()
