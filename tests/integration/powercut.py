"""Replays a receiver's system calls on a model disk, to see what a power cut could leave.

The model grants only what POSIX does. Any change may reach the disk from the moment that its call
begins, in any order. It is sure to be there only once a sync has returned that began after the call
ended: of the file for its contents, mode and time; of the folder for a name; or of the volume.
"""

import os
import re
import struct
from collections import namedtuple
from dataclasses import dataclass, field
from pathlib import Path

from rawpeer import HEADER, Frame, Verdict, digest, unpack

TEMPORARY = re.compile(r"\.fourwire-[0-9a-f]{32}\.part")
TRASH = "/.fourwire-trash-"
PAGE = 4096
CREATED = b"\xa6status\xcc\xc9"  # in transfer's answer to a PUT: 201
SYNCS = ("fsync", "fdatasync", "syncfs")
# Ways to change a file that the model does not follow. It refuses a record that has one.
UNKNOWN = ("splice", "sendfile", "copy_file_range", "fallocate", "pwritev2", "truncate", "creat",
           "io_uring_setup", "io_setup")

Change = namedtuple("Change", "ended offset data")  # no data: a new length; no offset: a stamp


class Unsafe(AssertionError):
    """A power cut could break a promise."""


def _changed(content, change):
    if change.offset is not None:
        content.extend(bytes(max(change.offset - len(content), 0)))
        stop = len(content) if change.data is None else change.offset + len(change.data)
        content[change.offset:stop] = change.data or b""


@dataclass(eq=False)
class Inode:
    safe: bytearray = field(default_factory=bytearray)  # on disk for sure
    unsynced: list = field(default_factory=list)
    promise: tuple = None  # the path, length and ranges of its latest journal record
    is_folder: bool = False

    def latest(self):
        content = self.safe.copy()
        for change in self.unsynced:
            _changed(content, change)
        return content

    def sync(self, began, stamps=True):
        def is_covered(change):
            return change.ended < began and (stamps or change.offset is not None)
        for change in filter(is_covered, self.unsynced):
            _changed(self.safe, change)
        self.unsynced = [change for change in self.unsynced if not is_covered(change)]


def contents(*roots):
    """Maps each path at or under the roots to a file's bytes, a link's target, or None."""
    return {str(path): os.fsencode(os.readlink(path)) if path.is_symlink() else
            None if path.is_dir() else path.read_bytes()
            for root in roots for path in [root, *root.rglob("*")]}


def _frames(data):
    while len(data) >= HEADER and digest(data[:8])[-4:] == data[8:12]:
        size = int.from_bytes(data[1:4], "big")
        yield data[0], data[HEADER:HEADER + size]
        data = data[HEADER + size:]


def journal_records(data):
    """The path, length and ranges in each record of a partial file's journal."""
    for start in range(0, len(data), PAGE):
        check, size = struct.unpack_from(">8sQ", data, start)
        record = data[start + 16:start + 16 + size]
        if size and digest(record)[-8:] == check:
            _, _, path, _, process, _, _, length, _, _, have = unpack(record, "nnttntnnntl")
            if not process:
                yield path, length, [unpack(os.fsencode(each), "nn") for each in have]


class Disk:
    def __init__(self, before, wanted, journals):
        """`before` and `wanted` are `contents` of the destination, before and after the job."""
        self.before, self.wanted, self.journals = before, wanted, str(journals)
        self.names = {path: Inode(bytearray(data or b""), is_folder=data is None)
                      for path, data in before.items()}
        self.unsynced_names = {}  # when each was made
        self.descriptors = {}
        self.records = self.files_told = 0
        self._given = set()  # final names

    def replay(self, calls):
        """`calls` are those of one job that said done. Raises Unsafe at the first bad cut."""
        last_word = max(call.began for call in calls if self._is_answer(call))
        for call in sorted(calls, key=self._moment):
            assert call.name not in UNKNOWN or not self._touches_disk(call), \
                f"the model does not know {call.name}"
            try:
                if call.name in STEPS:
                    STEPS[call.name](self, call)
                if call.began == last_word:
                    self._check_done()
            except Unsafe as unsafe:
                raise Unsafe(f"at {call.name}, line {call.began + 1}: {unsafe}") from None

    def assert_matches(self, actual):
        """Shows that no change went unrecorded."""
        ours = {path: None if inode.is_folder else inode.latest()
                for path, inode in self.names.items()}
        assert not [path for path in {*ours, *actual} if ours.get(path, 0) != actual.get(path, 0)]

    @staticmethod
    def _moment(call):
        return call.ended if call.name in (*SYNCS, "openat", "open", "fcntl", "dup") else call.began

    def _touches_disk(self, call):
        return "_setup" in call.name or any(self._is_ours(call.place(index))
                                            for index, word in enumerate(call.words) if "<" in word)

    def _is_ours(self, path):
        return path in self.names or os.path.dirname(path) in self.names

    def _is_final(self, path):
        return not TEMPORARY.fullmatch(os.path.basename(path)) and TRASH not in path

    @staticmethod
    def _is_answer(call):
        if STEPS.get(call.name) != Disk._write or not call.place(0).startswith("socket:"):
            return False
        data = call.data()
        return CREATED in data or any(kind in (Frame.REPLY, Frame.OUTCOME)
                                      for kind, _ in _frames(data))

    # The promises.

    def _check_named(self, path, inode):
        if not inode.is_folder and (inode.safe != self.wanted.get(path) or
                                    any(change.offset is not None for change in inode.unsynced)):
            raise Unsafe(f"{path} has its name ahead of its data")

    def _check_promise(self, inode):
        path, length, ranges = inode.promise
        for content in (inode.safe, inode.latest()):
            if len(content) < length or any(
                    content[start:stop].ljust(stop - start, b"\0") != self.wanted[path][start:stop]
                    for start, stop in ranges):
                raise Unsafe(f"the journal of {path} is ahead of its data")

    def _is_reachable(self, path):
        return not any(str(each) in self.unsynced_names for each in (path, *Path(path).parents))

    def _check_kept(self, path):
        if not any(inode is self.names[path] and TRASH in name and self._is_reachable(name)
                   for name, inode in self.names.items()):
            raise Unsafe(f"{path} is replaced before its old version is safe in the trash")

    def _check_told(self):
        if self.files_told > sum(path not in self.unsynced_names for path in self._given):
            raise Unsafe("the sender was told of a file whose name is not synced")

    def _check_done(self):
        for path in self.wanted:
            if path not in self.names or not self._is_reachable(path):
                raise Unsafe(f"it said done before the name {path} was synced")
            if self.names[path].unsynced:
                raise Unsafe(f"it said done before the mode and time of {path} were synced")

    # The calls.

    def _inode(self, call):
        if self._is_ours(call.place(0)):
            return self.descriptors.get(call.number(0))
        return None

    def _paths(self, call):
        """Those that it names, each joined to the folder descriptor before it."""
        return [os.path.normpath(os.path.join(
            call.place(index - 1) if index and "<" in call.words[index - 1] else "/",
            call.text(index))) for index, word in enumerate(call.words) if word.startswith('"')]

    def _name(self, call, path, inode):
        if not self._is_ours(path):
            return
        self.names[path] = inode
        self.unsynced_names[path] = call.ended
        if self._is_final(path) and not inode.is_folder:
            self._given.add(path)
            self._check_named(path, inode)
            if inode.unsynced:
                raise Unsafe(f"{path} has its name ahead of its mode and time")

    def _change(self, call, offset=None, data=None):
        inode = self._inode(call)
        if not inode:
            return
        inode.unsynced.append(Change(call.ended, offset, data))
        if offset is not None and inode.promise:
            self._check_promise(inode)
        for path in self.names if offset is not None else ():
            if self.names[path] is inode and self._is_final(path):
                raise Unsafe(f"{path} is written under its final name")

    def _open(self, call):
        if not call.result or not self._is_ours(call.place(-1)):
            return
        path, flags = call.place(-1), "".join(call.words)
        if "O_CREAT" in flags and path not in self.names:
            self._name(call, path, Inode())
        self.descriptors[call.result] = Inode() if "O_TMPFILE" in flags else self.names.get(path)
        assert "O_TRUNC" not in flags, f"the model does not know O_TRUNC, on {path}"

    def _dup(self, call):
        if call.name == "dup" or "F_DUPFD" in call.words[1]:
            self.descriptors[call.result] = self._inode(call)

    def _write(self, call):
        if call.place(0).startswith("socket:"):
            self.files_told += sum(
                kind == Frame.OUTCOME and unpack(message, "nn")[1] == Verdict.DONE
                for kind, message in _frames(call.data()))
            self._check_told()
        elif call.place(0).startswith(self.journals):
            for record in journal_records(call.data()):
                self._journal(*record)
        elif call.name.startswith("pwrite"):
            self._change(call, call.number(-1), call.data())
        else:
            assert not self._inode(call), f"the model does not know {call.name} to a file"

    def _journal(self, path, length, ranges):
        folder, leaf = os.path.split(path)
        if ranges:
            inode = self.names[os.path.normpath(
                f"{folder}/.fourwire-{digest(os.fsencode(leaf)).hex()}.part")]
            inode.promise = os.path.normpath(path), length, ranges
            self.records += 1
            self._check_promise(inode)

    def _sync(self, call):
        if call.result is None or not self._is_ours(call.place(0)):
            return
        whole = call.name == "syncfs"
        for inode in {*self.names.values(), *self.descriptors.values()} - {None} if whole else \
                [self._inode(call)]:
            inode.sync(call.began, stamps=call.name != "fdatasync")
        self.unsynced_names = {
            path: made for path, made in self.unsynced_names.items()
            if made > call.began or not (whole or os.path.dirname(path) == call.place(0))}

    def _mkdir(self, call):
        self._name(call, self._paths(call)[0], Inode(is_folder=True))

    def _symlink(self, call):
        """A link's target is part of its inode, and cannot be synced by itself."""
        self._name(call, self._paths(call)[1], Inode(bytearray(call.text(0).encode())))

    def _link(self, call):
        old, new = self._paths(call)
        by_descriptor = re.fullmatch(r"/proc/self/fd/(\d+)", old)
        self._name(call, new, self.descriptors[int(by_descriptor[1])] if by_descriptor else
                   self.names.get(old) if call.text(1) else self._inode(call))

    def _rename(self, call):
        old, new = self._paths(call)
        if old in self.names:
            if new in self.names:
                self._check_kept(new)
            self._name(call, new, self.names[old])
            self._unlink(call)

    def _unlink(self, call):
        path = self._paths(call)[0]
        if self.names.pop(path, None) and self._is_final(path):
            raise Unsafe(f"{path} is removed")


STEPS = {name: step for names, step in [
    ("open openat", Disk._open),
    ("dup fcntl", Disk._dup),
    ("write writev sendto sendmsg pwrite64 pwritev", Disk._write),
    ("ftruncate", lambda disk, call: disk._change(call, call.number(1))),
    ("fchmod fsetxattr", Disk._change),
    ("utimensat", lambda disk, call: call.words[1] == "NULL" and disk._change(call)),
    (" ".join(SYNCS), Disk._sync),
    ("mkdir mkdirat", Disk._mkdir),
    ("symlinkat", Disk._symlink),
    ("linkat", Disk._link),
    ("rename renameat renameat2", lambda disk, call: disk._rename(call)),
    ("unlink unlinkat", lambda disk, call: disk._unlink(call)),
] for name in names.split()}
RECORDED = (*STEPS, *UNKNOWN)
