"""A paired sender that lies can neither reach outside the inbox nor have a wrong file named."""

import os
import random
import shutil
import time
from contextlib import suppress

import pytest

from calling import Stream, connect, curl, ticket_for, url
from netlab import Lab
from babble import SEEDS, answer_wildly, ask_wildly
from rawpeer import (MTIME, Closed, Entry, Frame, RawPeer, Standing, Verdict, digest, entry, header,
                     pack)
from sending import running_jobs, wait_idle
from trees import KiB, make_tree, snapshot

PART = 64 * KiB
DATA = random.Random(0).randbytes(3 * PART)
CHUNKS = [(offset, DATA[offset:offset + PART]) for offset in range(0, len(DATA), PART)]
OTHER_SESSION = 1 << 40
FORGET_S = 0.05  # longer than the receiver remembers the folder that it last entered


@pytest.fixture(scope="module")
def shared():
    """One node, with no wire, has to live through all of these."""
    with Lab() as lab:
        host = lab.host("nas")
        node = lab.node(host)
        share = make_tree(node.files, {"d/small": "x" * 100, "d/large": 3 * DATA})
        (node.files / "alias").symlink_to(os.path.relpath(node.inbox / "sorted", node.files))
        node.configure(f"[share own]\npath = {share}\npeers = desk\n"
                       f"[share sorted]\npath = {node.inbox}/sorted\nwritable = true\n"
                       f"[share aliased]\npath = {node.files}/alias\nwritable = true")
        for name in ("desk", "laptop"):
            node.trust(lab.node(host, name))
        yield lab, RawPeer(node.up())
        assert not lab.stop_nodes()


@pytest.fixture
def peer(request, shared):
    """Its `inbox` is empty. `outside`, which is beside that, must never change."""
    request.node.lab, made = shared
    made.inbox = made.node.inbox
    made.outside = make_tree(made.node.home / "outside", {"secret": "secret"})
    before = snapshot(made.outside)
    yield made
    made.start_over()
    wait_idle(made.node)
    after, links = snapshot(made.outside), (made.outside / "secret").stat().st_nlink
    made.node.host.run("chmod", "-R", "u+rwx", made.inbox)
    for folder in (made.inbox, made.outside):
        shutil.rmtree(folder)
        folder.mkdir()
    assert (after, links) == (before, 1)


def begin(stream, path, chunks, **options):
    """Opens a file as long as DATA, and sends these chunks of it."""
    file, answer = stream.open(path, len(DATA), **options)
    assert answer.verdict == Verdict.DONE, answer
    for chunk in chunks:
        assert stream.chunk(file, *chunk).verdict == Verdict.DONE
    return file


def assert_refused(answer, cause):
    assert answer.verdict == Verdict.FAILED and cause in answer.reason, answer


def assert_unreachable(stream, path, cause):
    """Tries each request that names a path."""
    for answer in (stream.offer(path, 6), stream.whole(path, b"lie", replace=True),
                   stream.whole(path, kind=Entry.FOLDER),
                   stream.whole(path, kind=Entry.SYMLINK, target="x", replace=True),
                   stream.open(path, len(DATA), replace=True)[1]):
        assert_refused(answer, cause)


def test_what_it_sends_correctly_arrives(peer):
    stream = peer.join()
    assert stream.offer("d/small", 5).verdict == Verdict.WANT
    assert stream.whole("d/small", b"hello").verdict == Verdict.DONE
    assert stream.whole("twin", kind=Entry.HARDLINK, target="d/small",
                        size=len(b"hello")).verdict == Verdict.DONE
    file = begin(stream, "d/large", [CHUNKS[2], CHUNKS[0], CHUNKS[2], CHUNKS[1]])
    assert not (peer.inbox / "d/large").exists()
    assert stream.end(file, CHUNKS).verdict == Verdict.DONE
    assert stream.finish().verdict == Verdict.DONE
    assert (peer.inbox / "d/small").read_bytes() == b"hello"
    assert (peer.inbox / "twin").samefile(peer.inbox / "d/small")
    assert (peer.inbox / "d/large").read_bytes() == DATA
    assert (peer.inbox / "d/large").stat().st_mtime == MTIME


def test_a_file_that_comes_alone_is_judged_as_an_offer_and_ends_only_a_job_of_its_own(peer):
    (peer.inbox / "there").write_bytes(b"mine")
    assert_refused(peer.join().whole("there", b"other", alone=True), "differs")
    peer.start_over()
    stream = peer.join()
    assert stream.whole("x", b"hello", hashed=b"other", alone=True).verdict == Verdict.CORRUPT
    assert stream.whole("x", b"hello", alone=True).verdict == Verdict.CHANGED
    peer.start_over()
    assert peer.join().whole("x", b"hello", alone=True).verdict == Verdict.DONE
    wait_idle(peer.node)
    assert peer.node.json("jobs", "--all")["jobs"][0]["state"] == "done"
    assert {path.name: path.read_bytes() for path in peer.inbox.iterdir()} == {
        "there": b"mine", "x": b"hello"}


def test_paths_that_leave_the_inbox_are_refused(peer):
    stream = peer.join(overwrite=True)
    assert stream.whole("a", kind=Entry.FOLDER).verdict == Verdict.DONE
    for path in ("../outside/x", "../outside/secret", "a/../../outside/x", f"{peer.outside}/x",
                 "..", "a/..", ".", "", "a//x"):
        assert_unreachable(stream, path, "stay inside")
    assert_unreachable(stream, f".fourwire-{'0' * 32}.part", "kept for partial files")
    for remote in ("../outside", "a/../../outside", str(peer.outside)):
        refused = peer.greet(session=OTHER_SESSION, remote=remote)
        assert refused.standing == Standing.REFUSED and "stay inside" in refused.reason
    with pytest.raises(Closed):
        stream.whole("x\0/../../outside/x", b"lie")
    assert set(snapshot(peer.inbox)) == {".", "a"}


def test_a_jobs_id_is_never_a_path(peer):
    """A time that is nearly right makes the receiver write a file, to see how finely it is kept."""
    stream = peer.join(job=f"{os.path.relpath(peer.outside, peer.inbox)}/made/")
    assert stream.whole("x", b"old", mtime=MTIME + 1).verdict == Verdict.DONE
    assert stream.offer("x", 3).verdict == Verdict.COMPARE
    assert os.listdir(peer.outside) == ["secret"] and os.listdir(peer.inbox) == ["x"]


def test_no_choice_of_id_keeps_a_job_from_being_cancelled(peer):
    for session, chosen in enumerate(("x", "xy", ""), 2 * OTHER_SESSION):
        peer.join(session=session, job=chosen)
    for job in running_jobs(peer.node):
        assert peer.node.json("cancel", job["id"])["id"] == job["id"]
    wait_idle(peer.node)


@pytest.mark.parametrize("share", ["sorted", "aliased"])
def test_a_link_in_the_inbox_does_not_move_a_share(peer, share):
    """Both shares are the folder `sorted` in the inbox; the owner has taken that away."""
    stream = peer.join()
    assert stream.whole("sorted", kind=Entry.SYMLINK,
                        target=str(peer.outside)).verdict == Verdict.DONE
    for action in ("get", "ls", "send"):
        refused = peer.greet(session=OTHER_SESSION, action=action, remote=share)
        assert refused.standing == Standing.REFUSED and "peers can write" in refused.reason

    (peer.inbox / "sorted").unlink()
    (peer.inbox / "sorted").mkdir()
    peer.start_over()
    stream = peer.join(remote=share)
    assert stream.whole("x", b"hello").verdict == stream.finish().verdict == Verdict.DONE
    assert (peer.inbox / "sorted/x").read_text() == "hello"


def test_a_share_swapped_for_a_link_mid_job_is_not_followed(peer):
    make_tree(peer.inbox, {"sorted/secret": "decoy"})
    stream = peer.join(action="get", remote="sorted/secret")
    stream.expect(Frame.OFFER)
    (peer.inbox / "sorted").rename(peer.inbox / "moved")
    (peer.inbox / "sorted").symlink_to(peer.outside)
    stream.put(Frame.REPLY, pack(Verdict.WANT))
    assert digest(b"decoy") in stream.expect(Frame.WHOLE)


def test_a_twin_that_another_job_has_replaced_is_not_linked_to(peer):
    stream = peer.join()
    assert stream.whole("first", b"ours").verdict == Verdict.DONE
    (peer.inbox / "other").write_text("else")
    (peer.inbox / "other").rename(peer.inbox / "first")
    assert stream.whole("second", kind=Entry.HARDLINK, target="first",
                        size=4).verdict == Verdict.COPY
    assert os.listdir(peer.inbox) == ["first"]


def test_a_file_that_is_not_there_equals_no_empty_one(peer):
    stream = peer.join()
    file, _ = stream.open("gone", 0, compare=True)
    assert stream.end(file, []).verdict == Verdict.CHANGED


def test_links_lead_nowhere(peer):
    stream = peer.join(overwrite=True)
    for name, target in {"d": str(peer.outside), "up": "../outside",
                         "s": "../outside/secret"}.items():
        assert stream.whole(name, kind=Entry.SYMLINK, target=target).verdict == Verdict.DONE
    assert (peer.inbox / "s").read_text() == "secret"
    for path in ("d/x", "d/secret", "up/x", "up/new/x"):
        assert_unreachable(stream, path, "not followed")
    assert_refused(stream.whole("d", kind=Entry.FOLDER), "not followed")
    assert peer.greet(session=OTHER_SESSION, remote="d").standing == Standing.REFUSED

    for target in ("../outside/secret", f"{peer.outside}/secret"):
        assert_refused(stream.whole("hard", kind=Entry.HARDLINK, target=target), "stay inside")
    for target in ("d/secret", "s"):
        assert stream.whole("hard", kind=Entry.HARDLINK, target=target,
                            size=len("secret")).verdict == Verdict.COPY

    assert stream.whole("s", b"new", replace=True).verdict == Verdict.DONE
    assert not (peer.inbox / "s").is_symlink()
    assert sorted(os.listdir(peer.inbox)) == [".fourwire-trash-1000", "d", "s", "up"]


def test_a_folder_swapped_for_a_link_mid_job_is_not_followed(peer):
    stream = peer.join(overwrite=True)
    file = begin(stream, "d/large", CHUNKS[:1])
    assert stream.whole("d", kind=Entry.SYMLINK, target="../outside",
                        replace=True).verdict == Verdict.FAILED
    (peer.inbox / "d").rename(peer.inbox / "moved")
    (peer.inbox / "d").symlink_to(peer.outside)
    time.sleep(FORGET_S)
    for chunk in CHUNKS[1:]:
        stream.chunk(file, *chunk)
    assert_refused(stream.end(file, CHUNKS), "not followed")
    assert_unreachable(stream, "d/x", "not followed")
    assert not os.listdir(peer.inbox / "moved")


def test_corrupt_data_is_asked_for_again(peer):
    stream = peer.join()
    assert stream.whole("small", b"hellp", hashed=b"hello").verdict == Verdict.CORRUPT
    file = begin(stream, "large", CHUNKS[:2])
    offset, data = CHUNKS[2]
    damaged = data[:-1] + bytes([data[-1] ^ 1])
    assert stream.chunk(file, offset, damaged, hashed=data).verdict == Verdict.CORRUPT
    assert stream.chunk(file, offset, data).verdict == Verdict.DONE
    assert stream.end(file, CHUNKS).verdict == Verdict.DONE
    assert os.listdir(peer.inbox) == ["large"]
    assert (peer.inbox / "large").read_bytes() == DATA


def test_a_file_that_does_not_add_up_leaves_the_old_one(peer):
    make_tree(peer.inbox, {"large": "old"})
    stream = peer.join(overwrite=True)
    swapped = [(0, CHUNKS[1][1]), (PART, CHUNKS[0][1]), CHUNKS[2]]
    for case, (sent, claimed) in {
        "a wrong digest": (CHUNKS, [*CHUNKS[:2], (2 * PART, bytes(PART))]),
        "chunks in each other's place": (swapped, CHUNKS),
        "no last chunk": (CHUNKS[:2], CHUNKS),
        "no last chunk, nor in the digest": (CHUNKS[:2], CHUNKS[:2]),
        "a gap, also in the digest": (CHUNKS[::2], CHUNKS[::2]),
        "no chunk at all": ([], []),
    }.items():
        file = begin(stream, "large", sent, replace=True)
        assert stream.end(file, claimed).verdict == Verdict.CHANGED, case
        assert stream.end(file, sent).verdict == Verdict.CHANGED, case
        assert os.listdir(peer.inbox) == ["large"], case
        assert (peer.inbox / "large").read_text() == "old", case


def test_no_chunk_overwrites_another_or_passes_the_end(peer):
    stream = peer.join()
    file = begin(stream, "large", CHUNKS[1:2])
    for offset in (1, 2 * PART - 1, 2 * PART + 1, 2**63 - 1):
        assert_refused(stream.chunk(file, offset, bytes(PART)), "does not fit")
    # This one passes for a repeat, whose reply may have been lost.
    stream.chunk(file, PART, bytes(PART))
    for chunk in CHUNKS[::2]:
        assert stream.chunk(file, *chunk).verdict == Verdict.DONE
    assert stream.end(file, CHUNKS).verdict == Verdict.DONE
    assert stream.chunk(file, 0, bytes(PART)).verdict == Verdict.CHANGED
    assert (peer.inbox / "large").read_bytes() == DATA


def test_a_retired_stream_can_no_longer_write(peer):
    old, new = peer.join(number=1), peer.join(number=2)
    file = begin(old, "large", CHUNKS[:1])
    new.retire(1)
    # Frames are taken in order, so this reply shows that the news has been acted on.
    assert new.chunk(file, *CHUNKS[1]).verdict == Verdict.DONE
    with pytest.raises(Closed):
        old.chunk(file, 2 * PART, bytes(PART))
    with pytest.raises(Closed):
        peer.greet(number=1)
    assert new.chunk(file, *CHUNKS[2]).verdict == Verdict.DONE
    assert new.end(file, CHUNKS).verdict == Verdict.DONE
    assert (peer.inbox / "large").read_bytes() == DATA


def test_a_copy_of_the_partial_file_is_not_taken_for_it(peer):
    stream = peer.join()
    file = begin(stream, "d/large", CHUNKS[:1])
    (peer.inbox / "d").rename(peer.inbox / "old")
    shutil.copytree(peer.inbox / "old", peer.inbox / "d")
    time.sleep(FORGET_S)
    for chunk in CHUNKS[1:]:
        stream.chunk(file, *chunk)
    assert stream.end(file, CHUNKS).verdict == Verdict.CHANGED
    assert not (peer.inbox / "d/large").exists() and not os.listdir(peer.inbox / "old")


def test_a_job_cannot_finish_in_the_middle_of_a_file(peer):
    stream = peer.join()
    begin(stream, "half", CHUNKS[:1])
    assert stream.finish().verdict == Verdict.FATAL
    assert not (peer.inbox / "half").exists()


def test_a_file_cannot_be_read_by_guessing_its_bytes(peer):
    stream = peer.join()
    assert stream.whole("pin", b"1234").verdict == Verdict.DONE
    file, _ = stream.open("pin", 4, compare=True)

    def matches(guess):
        fields = pack(file[0], 0, 2, 0, len(guess), digest(guess))
        return stream.ask(Frame.CHUNK, fields).verdict == Verdict.DONE
    assert not matches(b"1") and matches(b"1234")


def test_sizes_that_the_data_does_not_have_are_refused(peer):
    stream = peer.join()
    for size in (4, 6, 2**63 - 1):
        assert_refused(stream.whole("small", b"hello", size=size), "wrong length")
    assert_refused(stream.whole("link", b"data", kind=Entry.SYMLINK, target="x"), "wrong length")
    file = begin(stream, "large", CHUNKS)
    assert_refused(stream.ask(Frame.CHUNK, pack(file[0], 0, 0, 0, 9, digest(b"x")), b"x"),
                   "wrong length")
    longer = file[0], entry("large", len(DATA) + 1)
    assert stream.end(longer, CHUNKS).verdict == Verdict.CHANGED
    huge, _ = stream.open("huge", 2**63 - 1)
    assert stream.end(huge, []).verdict == Verdict.CHANGED
    assert not os.listdir(peer.inbox)


def test_an_end_cannot_give_the_file_another_name_or_more_rights(peer):
    stream = peer.join()
    file = begin(stream, "large", CHUNKS)
    assert_refused(stream.end((file[0], entry("../outside/x", len(DATA))), CHUNKS), "stay inside")
    other = entry("other", len(DATA), mode=0o6755, xattrs=b"security.capability\0" + pack(b"x"))
    assert stream.end((file[0], other), CHUNKS).verdict == Verdict.DONE
    assert os.listdir(peer.inbox) == ["large"]
    assert (peer.inbox / "large").stat().st_mode & 0o7777 == 0o755
    assert "security.capability" not in os.listxattr(peer.inbox / "large")


def test_replacing_needs_a_job_that_overwrites(peer):
    make_tree(peer.inbox, {"x": "old"})
    stream = peer.join()
    assert stream.whole("x", b"new", replace=True).verdict == Verdict.CHANGED
    assert stream.end(begin(stream, "x", CHUNKS, replace=True), CHUNKS).verdict == Verdict.CHANGED
    assert (peer.inbox / "x").read_text() == "old" and os.listdir(peer.inbox) == ["x"]


def test_frames_out_of_order_make_no_file(peer):
    stream, unopened = peer.join(), (7, entry("large", len(DATA)))
    assert stream.chunk(unopened, *CHUNKS[0]).verdict == Verdict.CHANGED
    assert stream.end(unopened, CHUNKS).verdict == Verdict.CHANGED
    for number, bad in enumerate([
        *(header(kind, 0, 0) for kind in (Frame.JOB, Frame.WELCOME, Frame.REPLY, Frame.OUTCOME)),
        header(Frame.WHOLE, 2**24 - 1, 0),
        header(Frame.CHUNK, 0, 2**32 - 1),
        header(Frame.OPEN, 3, 0, pack(1, 128)) + pack(1, 128),
        bytes(20),
    ], 2):
        stream = peer.join(number=number)
        with pytest.raises(Closed):
            stream.send(bad)
            stream.whole("after", b"x")
    assert not os.listdir(peer.inbox)


def test_another_peers_session_and_share_are_out_of_reach(peer):
    stream, other = peer.join(), RawPeer(peer.node, "laptop")
    file = begin(stream, "large", CHUNKS[:1])
    for claim in ({"joined": True}, {"stop": True}):
        assert other.greet(session=peer.session, number=2, **claim).standing == Standing.UNKNOWN
    other.session = peer.session
    intruder = other.join()
    intruder.retire(1)
    with suppress(Closed):
        intruder.chunk(file, PART, bytes(PART))
    assert other.join(number=2).whole("large", b"lie").verdict == Verdict.BUSY
    for action in ("get", "ls", "send"):
        refused = other.greet(session=OTHER_SESSION, action=action, remote="own/d")
        assert refused.standing == Standing.REFUSED and "no share" in refused.reason
    other.start_over()
    for chunk in CHUNKS[1:]:
        assert stream.chunk(file, *chunk).verdict == Verdict.DONE
    assert stream.end(file, CHUNKS).verdict == Verdict.DONE
    assert (peer.inbox / "large").read_bytes() == DATA


@pytest.mark.plain_ipv4
def test_another_peers_claims_make_no_ticket(make_pair):
    """A plain stream shows its ticket's claims to whoever can read the wire."""
    pair = make_pair("thunderbolt")
    laptop, address = pair.lab.node(pair.a.host, "laptop"), pair.wire.b.address
    pair.b.trust(laptop)
    theirs, own = ticket_for(pair.a, address), ticket_for(laptop, address)
    mixed = f"{theirs.rpartition('.')[0]}.{own.rpartition('.')[2]}"
    for ticket, statuses in {mixed: (401, 401), own: (201, 101)}.items():
        put = curl(laptop, url("https", address, "/v1/files/inbox/x"), "-T-", input="x",
                   ticket=ticket, certificate=True)
        with connect(laptop, address) as connection:
            assert (put.status, Stream(ticket, address).ask(connection)[0]) == statuses


def test_a_stream_has_only_the_rights_of_its_ticket(peer):
    peer.join()
    for session, action, right in [(peer.session, "get", "may_write"),
                                   (OTHER_SESSION, "send", "may_write"),
                                   (OTHER_SESSION, "get", "may_read")]:
        refused = peer.greet(session, 2, "own/d", action=action, rights={right: False})
        assert refused.standing == Standing.REFUSED and "does not allow" in refused.reason


def test_random_requests_gain_nothing(peer):
    verdicts = set()
    for seed in range(SEEDS):
        draw = random.Random(seed)
        job = {"action": draw.choice(("send",) * 5 + ("bench",)),
               **{option: draw.random() < share
                  for option, share in {"overwrite": 0.6, "pipe": 0.2, "dry_run": 0.1}.items()}}
        verdicts |= ask_wildly(peer.join(**job), draw, peer.outside)
        peer.start_over()
    assert {Verdict.DONE, Verdict.PENDING, Verdict.CHANGED, Verdict.FAILED} <= verdicts


def test_random_answers_to_a_get_gain_nothing(peer):
    before, asked = snapshot(peer.node.files), set()
    for seed in range(SEEDS):
        asked |= answer_wildly(peer.join(action="get", remote="own/d"), random.Random(seed))
        peer.start_over()
    assert {Frame.WHOLE, Frame.CHUNK, Frame.END} <= asked
    assert snapshot(peer.node.files) == before


def test_a_job_may_end_in_the_middle_of_a_comparison_but_not_of_a_file(pair):
    """A sender drops a comparison at the first difference, and may use another slot next."""
    peer, match = RawPeer(pair.b), 2
    stream = peer.join()
    assert stream.whole("film", b"same").verdict == Verdict.DONE
    (number, _), _ = stream.open("film", 4, compare=True)
    assert stream.ask(Frame.CHUNK,
                      pack(number, 0, match, 0, 4, digest(b"same"))).verdict == Verdict.DONE
    assert stream.finish().verdict == Verdict.DONE

    peer.start_over()
    stream = peer.join()
    file, _ = stream.open("other", 14)
    assert stream.chunk(file, 0, b"same").verdict == Verdict.DONE
    assert "middle of a file" in stream.finish().reason
