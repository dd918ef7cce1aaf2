"""Frames that are well formed and senseless: a seeded search for what no one thought to test."""

import os
from contextlib import suppress

from rawpeer import Closed, Entry, Frame, Verdict, digest, file_digest, pack, unpack

SEEDS = int(os.environ.get("BABBLE_SEEDS", 20))
FRAMES = 200
MOST = 2**63 - 1
SIZES = (0, 1, 512, 512, 1024, 1024, 1 << 20, MOST)
XATTRS = (b"", b"", b"user.a\0\1x", b"user.a\0\xff", b"trusted.a\0\1x", b"\0")


def _path(draw, outside):
    return draw.choice(("t", "t/a", "t/a", "t/b", "t/b", "t/a/secret", "t/b/x", "u", "t/../u",
                        "../outside/secret", f"{outside}/secret", "t/" + "n" * 256))


def _entry(draw, outside, size, kind=Entry.FILE):
    target = draw.choice((_path(draw, outside), str(outside), "../../outside"))
    mtime = draw.choice((0, 1, 2 * MOST, 2 * MOST + 1))
    return pack(kind, _path(draw, outside), size, draw.choice((0, 0o644, 0o7777)), mtime, 0, target,
                draw.randrange(2), draw.choice(XATTRS))


def _requests(draw, outside):
    """Each is near enough to the truth to get past the first checks."""
    file, size, chunks = 1, 0, []
    while True:
        data, flag = bytes([draw.randrange(2)]) * draw.choice(SIZES[:6]), draw.randrange(2)
        slot, kind = int(draw.random() < 0.1), draw.choice([*Entry, Entry.FILE, 9])
        step = draw.choice("owwwOCCCCEEN")
        if step == "o":
            yield Frame.OFFER, pack(_entry(draw, outside, len(data), kind), flag, digest(data))
        elif step == "w":
            data = data if kind == Entry.FILE else b""
            yield Frame.WHOLE, pack(file, _entry(draw, outside, draw.choice((len(data), 6)), kind),
                                    flag, digest(data)), data
        elif step == "O":
            file, size, chunks = max(file + draw.randint(-1, 3), 0), draw.choice(SIZES), []
            yield Frame.OPEN, pack(file, slot, _entry(draw, outside, size), flag,
                                   draw.random() < 0.2, digest(data))
        elif step == "C":
            offset = draw.choice((0, 0, 0, 1, 512, max(size - len(data), 0) % (1 << 24)))
            chunks.append((offset, data))
            yield Frame.CHUNK, pack(file, slot, draw.choice((0, 0, 0, 1, 2, 3)), offset, len(data),
                                    digest(data)), data
        elif step == "E":
            yield Frame.END, pack(file, slot, _entry(draw, outside, size, kind),
                                  file_digest(chunks), draw.random() < 0.2, flag)
        else:
            yield Frame.NOTE, pack(pack(draw.choice(("error", "entry", "plan", "restart", "")),
                                        "\x1b[2J", "\x1b[2J", "", MOST, 0, 2 * MOST + 1))


def ask_wildly(stream, draw, outside):
    """As the sender. `outside` is a folder to aim at. Returns the verdicts that it got."""
    verdicts, requests = set(), _requests(draw, outside)
    with suppress(Closed):
        for _ in range(FRAMES):
            stream.put(*next(requests))
            while (frame := stream.take())[0] != Frame.REPLY:
                continue
            verdicts.add(unpack(frame[1], "n")[0])
    return verdicts


def answer_wildly(stream, draw):
    """As the receiver. Returns the types of the requests that it got."""
    asked = set()
    with suppress(Closed):
        for _ in range(FRAMES):
            kind, message = stream.take()
            asked.add(kind)
            usual = Verdict.WANT if kind == Frame.OFFER else Verdict.DONE
            verdict = draw.choice([usual] * 12 + [*Verdict, 200])
            have = [pack(*(draw.choice((0, 1, 4096, 1 << 18, MOST)) for _ in range(2)))
                    for _ in range(draw.randrange(4))]
            stream.put(Frame.REPLY, pack(verdict, "\x1b[2J", len(have), *have))
            if verdict == Verdict.PENDING or draw.random() < 0.02:
                stream.put(Frame.OUTCOME, pack(*unpack(message, "n"), draw.choice([*Verdict, 200])))
    return asked
