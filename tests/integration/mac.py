"""A node that acts as a Mac, and its files' attributes. mac_standin.c is the node's side."""

import os
import secrets
import stat
import struct

FORK, FINDER = "com.apple.ResourceFork", "com.apple.FinderInfo"
TAGS, QUARANTINE = "com.apple.metadata:_kMDItemUserTags", "com.apple.quarantine"
CREATED, DENY = ".created", ".deny"
DATALESS, LOCKED = stat.S_ISUID, stat.S_ISGID


class Mac:
    def __init__(self, node):
        """Before the node is up."""
        self.store = node.files.parent / "attributes"
        self.store.mkdir()
        node.programs = node.programs.parent / "mac"
        node.env["MAC_ATTRIBUTES"] = str(self.store)

    def _folder(self, path):
        if "user.standin" not in os.listxattr(path):
            os.setxattr(path, "user.standin", secrets.token_hex(8).encode())
        folder = self.store / os.getxattr(path, "user.standin").decode()
        folder.mkdir(exist_ok=True)
        return folder

    def set(self, path, attributes):
        """None removes one."""
        for name, value in attributes.items():
            if value is None:
                (self._folder(path) / name).unlink()
            else:
                (self._folder(path) / name).write_bytes(value)

    def get(self, path):
        found = {file.name: file.read_bytes() for file in self._folder(path).iterdir()}
        return {CREATED: b"%d" % path.stat().st_mtime_ns, **found}

    def tree(self, root):
        return {path.relative_to(root): self.get(path) for path in [root, *root.rglob("*")]}


def read_apple_double(path):
    """The attributes in a `._` file, by the layout in xnu's bsd/vfs/vfs_xattr.c."""
    data = path.read_bytes()
    magic, version, count, *parts = struct.unpack_from(">II16xH6I", data)
    assert (magic, version, count, parts[:2], parts[3]) == (0x51607, 0x20000, 2, [9, 50], 2)
    assert parts[1] + parts[2] == parts[4] and parts[4] + parts[5] == len(data)
    found = {FINDER: data[50:82].strip(b"\0") and data[50:82], FORK: data[parts[4]:]}
    tag, end, start, size, rows = struct.unpack_from(">4s4xIII14xH", data, 84)
    assert (tag, end, start + size) == (b"ATTR", parts[4], end)
    at = 120
    for _ in range(rows):
        offset, length, name_size = struct.unpack_from(">II2xB", data, at)
        found[data[at + 11:at + 10 + name_size].decode()] = data[offset:offset + length]
        at += (11 + name_size + 3) & ~3
    assert at == start
    return {name: value for name, value in found.items() if value}
