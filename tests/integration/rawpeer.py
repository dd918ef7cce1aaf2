"""A peer that says exactly what a test tells it to, right or wrong, in the frames of
proto/messages/frames.def. It takes a plain stream where the gateway passes it on (handoff.py):
RawPeer stands in for the gateway, and RawSource for transfer.
"""

import itertools
import os
import select
import socket
import struct
from collections import namedtuple
from contextlib import suppress
from enum import IntEnum

import xxhash

import handoff

Frame = IntEnum("Frame", "JOB WELCOME PULSE RETIRE OFFER WHOLE OPEN CHUNK END NOTE FINISH REPLY "
                         "OUTCOME ATTRIBUTES BLOCK SURVEY FINDINGS")
Verdict = IntEnum("Verdict", "DONE PENDING SAME WANT REPLACE COMPARE COPY BUSY CORRUPT CHANGED "
                             "FAILED FATAL", start=0)
Entry = IntEnum("Entry", "FILE FOLDER SYMLINK HARDLINK", start=0)
Standing = IntEnum("Standing", "JOINED REFUSED UNKNOWN FINISHED", start=0)
Answer = namedtuple("Answer", "verdict reason")

HEADER = 20
PATIENCE_S = 60
MTIME = 1_000_000_000


class Closed(Exception):
    """The node has ended the stream."""


def pack(*fields):
    """A packed message: numbers are varints, and anything else follows its length."""
    out = bytearray()
    for field in fields:
        body = b"" if isinstance(field, int) else os.fsencode(field)
        number = field if isinstance(field, int) else len(body)
        while number > 0x7f:
            out.append(number & 0x7f | 0x80)
            number >>= 7
        out += bytes([number]) + body
    return bytes(out)


def _varint(rest):
    number = 0
    for place, byte in enumerate(rest):
        number |= (byte & 0x7f) << 7 * place
        if byte < 0x80:
            break
    return number


def unpack(message, shape):
    """A message's first fields. `shape` has "n" for a number, "t" for text, "l" for their list."""
    rest = iter(message)

    def text():
        return os.fsdecode(bytes(itertools.islice(rest, _varint(rest))))
    readers = {"n": lambda: _varint(rest), "t": text,
               "l": lambda: [text() for _ in range(_varint(rest))]}
    return [readers[kind]() for kind in shape]


def digest(data):
    return xxhash.xxh3_128_digest(data)


def file_digest(chunks):
    """What ends a file whose `chunks` are these pairs of offset and data."""
    terms = [struct.unpack(">QQ", digest(struct.pack(">QQ", offset, len(data)) + digest(data)))
             for offset, data in chunks]
    return struct.pack(">QQ", *(sum(term[half] for term in terms) % 2**64 for half in (0, 1)))


def entry(path, size=0, kind=Entry.FILE, target="", mode=None, xattrs=b"", mtime=MTIME):
    mode = mode or (0o755 if kind == Entry.FOLDER else 0o644)
    return pack(kind, path, size, mode, 2 * mtime, 0, target, False, xattrs)


def header(kind, message_size, data_size, message=b""):
    lengths = struct.pack(">II", kind << 24 | message_size, data_size)
    return lengths + digest(lengths)[-4:] + digest(message)[-8:]


class Stream:
    """Each request waits for its final answer."""

    def __init__(self, connection, ids):
        self._socket, self._ids = connection, ids
        self._socket.settimeout(PATIENCE_S)

    def close(self):
        self._socket.close()

    def send(self, data):
        try:
            self._socket.sendall(data)
        except ConnectionError:
            raise Closed from None

    def put(self, kind, message, data=b""):
        self.send(header(kind, len(message), len(data), message) + message + data)

    def _read(self, size):
        data = b""
        while len(data) < size:
            try:
                more = self._socket.recv(size - len(data))
            except ConnectionError:
                raise Closed from None
            if not more:
                raise Closed
            data += more
        return data

    def take(self):
        """The type and message of the next frame that is not a pulse or news of retired streams."""
        while True:
            first, data_size = struct.unpack_from(">II", self._read(HEADER))
            kind, size = first >> 24, first & 0xffffff
            message = self._read(size + data_size)[:size]
            if kind not in (Frame.PULSE, Frame.RETIRE):
                return kind, message

    def expect(self, kind):
        found, message = self.take()
        assert found == kind
        return message

    def ask(self, kind, message, data=b""):
        self.put(kind, message, data)
        verdict, reason = unpack(self.expect(Frame.REPLY), "nt")
        if verdict == Verdict.PENDING:
            _, verdict, reason = unpack(self.expect(Frame.OUTCOME), "nnt")
        return Answer(Verdict(verdict), reason)

    def offer(self, path, size=0, **what):
        return self.ask(Frame.OFFER, pack(entry(path, size, **what)))

    def whole(self, path, data=b"", replace=False, hashed=None, alone=False, **what):
        """`hashed` is what the digest is taken of, if not the data."""
        what.setdefault("size", len(data))
        return self.ask(Frame.WHOLE, pack(next(self._ids), entry(path, **what), replace,
                                          digest(hashed or data), False, alone), data)

    def open(self, path, size, replace=False, compare=False):
        """Returns the file, for chunk() and end(), and the answer. All files use one slot."""
        file = next(self._ids), entry(path, size)
        return file, self.ask(Frame.OPEN, pack(file[0], 0, file[1], replace, compare))

    def chunk(self, file, offset, data, hashed=None):
        return self.ask(Frame.CHUNK, pack(file[0], 0, 0, offset, len(data), digest(hashed or data)),
                        data)

    def end(self, file, chunks):
        return self.ask(Frame.END, pack(file[0], 0, file[1], file_digest(chunks)))

    def retire(self, number):
        self.put(Frame.RETIRE, pack(1, pack(number, number + 1)))

    def note(self, kind, path, reason=""):
        return self.ask(Frame.NOTE, pack(pack(kind, path, reason, "link")))

    def finish(self, failed=0):
        return self.ask(Frame.FINISH, pack(pack(True, 0, 0, 0, 0, 0, failed)))


class RawPeer:
    """Speaks to a running node in the name of a paired peer."""

    def __init__(self, node, name="desk"):
        self.node = node
        [peer] = [peer for peer in node.json("peers")["peers"] if peer["name"] == name]
        self._handoff = {"kind": "stream", "peer": peer["name"], "tls_sha256": peer["tls_sha256"],
                         "may_read": True, "may_write": True, "route": "lan", "link": "ethernet",
                         "interface": "eth0"}
        self._ids = itertools.count(1)
        self._streams = []
        self.session = next(self._ids)

    def start_over(self):
        """Ends the session and all streams. Later ones belong to a new session."""
        with suppress(Closed):
            self.greet(stop=True)
        while self._streams:
            self._streams.pop().close()
        self.session = next(self._ids)

    def greet(self, session=None, number=1, remote="", overwrite=False, stop=False,
              action="send", pipe=False, dry_run=False, joined=False, rights=None, job=None,
              needs=()):
        """Opens a stream. Its `standing` and `reason` are the node's welcome."""
        session = session or self.session
        ours, theirs = socket.socketpair()
        stream = Stream(ours, self._ids)
        self._streams.append(stream)
        theirs.setblocking(False)
        with theirs, handoff.connect(self.node) as connection:
            handoff.send(connection, {**self._handoff, **(rights or {})}, theirs.fileno())
        job = f"{session:016x}" if job is None else job
        stream.put(Frame.JOB, pack(1, job, session, number, 0, joined, stop, action, remote, pipe,
                                   overwrite, False, dry_run, 0, 0, 0, "",
                                   pack(0, len(needs), *needs)))
        _, stream.standing, _, stream.reason = unpack(stream.expect(Frame.WELCOME), "nnnt")
        return stream

    def join(self, **greeting):
        stream = self.greet(**greeting)
        assert stream.standing == Standing.JOINED, stream.reason
        return stream


class RawSource:
    """Takes the place of a running node's transfer service, to answer a `get` or an `ls`."""

    def __init__(self, node):
        self._listener = handoff.listen(node)
        self._ids = itertools.count(1)
        self._streams = []
        self._commands = {}  # by job id

    def accept(self, job, standing=Standing.JOINED, reason="", features=()):
        """Welcomes the next stream of the running command `job`; None if that ends first."""
        while job.is_running():
            if not select.select([self._listener], [], [], 0.01)[0]:
                continue
            with self._listener.accept()[0] as gateway:
                descriptor = handoff.receive_descriptor(gateway)
            stream = Stream(socket.socket(fileno=descriptor), self._ids)
            self._streams.append(stream)
            with suppress(Closed):
                _, job_id, *_, stop = unpack(stream.expect(Frame.JOB), "ntnnnnn")
                if self._commands.setdefault(job_id, job) is job and not stop:
                    stream.put(Frame.WELCOME, pack(1, standing, 0, reason, b"",
                                                   pack(len(features), *features)))
                    return stream
            stream.close()
        return None

    def hang_up(self, job):
        """Ends every stream, and refuses new ones until the command has ended."""
        while self._streams:
            self._streams.pop().close()
        while self.accept(job, Standing.REFUSED, reason="hung up"):
            continue
        return job.wait(None)

    def close(self):
        for each in (self._listener, *self._streams):
            each.close()
