"""The source of a `get` can lie about what was asked for, and about nothing else."""

import os
import random
import shutil
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from babble import SEEDS, ask_wildly
from netlab import Lab
from rawpeer import Closed, Entry, Frame, RawPeer, RawSource, Standing, Verdict, header
from trees import make_tree, snapshot

PART = 4096
DATA = random.Random(0).randbytes(3 * PART)
CHUNKS = [(offset, DATA[offset:offset + PART]) for offset in range(0, len(DATA), PART)]
ESCAPE = "\x1b[2J"


@pytest.fixture(scope="module")
def shared():
    """One node has to live through all of these. On a cable, its streams are plain."""
    with Lab() as lab:
        desk, nas = lab.host("desk"), lab.host("nas")
        lab.wire(desk, nas, "thunderbolt")
        node, liar = lab.node(desk), lab.node(nas)
        node.pair(liar)
        node.up(), liar.up()
        node.wait_route(liar, "thunderbolt")
        with closing(RawSource(liar)) as source:
            yield lab, node, source
        assert not lab.stop_nodes()


@pytest.fixture
def scene(request, shared):
    """`get` asks for `t`, into `here`. Nothing else there or beside it may change."""
    request.node.lab, node, source = shared
    here = make_tree(node.files / "here", {"u": "mine", "tt": "mine"})
    outside = make_tree(node.files / "outside", {"secret": "secret"})

    def others():
        return (snapshot(outside), (outside / "secret").stat().st_nlink,
                {name: (snapshot(here / name), (here / name).lstat().st_nlink)
                 for name in os.listdir(here) if name != "t"})

    def get(*options, into=here, **welcome):
        job = node.start("get", "nas:share/t", into, "--streams", 1, *options)
        return job, source.accept(job, **welcome)

    before = others()
    yield SimpleNamespace(node=node, source=source, here=here, outside=outside, get=get)
    after = others()
    node.host.run("chmod", "-R", "u+rwx", here)
    for folder in (here, outside):
        shutil.rmtree(folder)
    assert after == before


def assert_refused(answer, cause):
    assert answer.verdict == Verdict.FAILED and cause in answer.reason, answer


def send_large(stream, path, chunks, claimed=CHUNKS):
    file, answer = stream.open(path, len(DATA), replace=True)
    assert answer.verdict == Verdict.DONE, answer
    for chunk in chunks:
        stream.chunk(file, *chunk)
    return stream.end(file, claimed)


def finish(scene, job, stream):
    """Claims that all went well."""
    with suppress(Closed):
        stream.finish()
    return scene.source.hang_up(job)


def test_what_it_sends_correctly_arrives(scene):
    job, stream = scene.get()
    assert stream.whole("t/small", b"hello").verdict == Verdict.DONE
    assert send_large(stream, "t/large", CHUNKS[::-1]).verdict == Verdict.DONE
    assert stream.finish().verdict == Verdict.DONE
    job.wait()
    assert (scene.here / "t/small").read_text() == "hello"
    assert (scene.here / "t/large").read_bytes() == DATA


def test_only_the_name_that_was_asked_for_is_written_or_looked_at(scene):
    job, stream = scene.get("--overwrite")
    for path, cause in {"u": "not asked for", "tt": "not asked for", ".profile": "not asked for",
                        "t/../u": "stay inside", "../outside/secret": "stay inside",
                        f"{scene.outside}/x": "stay inside", ".": "stay inside"}.items():
        for answer in (stream.offer(path, 4), stream.whole(path, b"lie", replace=True),
                       stream.whole(path, kind=Entry.FOLDER),
                       stream.whole(path, kind=Entry.SYMLINK, target="x", replace=True),
                       stream.whole("t/twin", kind=Entry.HARDLINK, target=path, size=4),
                       stream.open(path, 4, compare=True)[1]):
            assert_refused(answer, cause)
    result = finish(scene, job, stream)
    assert result.code == 1 and "refused here" in result.err


@pytest.mark.parametrize("link", ["t", "t/d"])
def test_links_lead_nowhere(scene, link):
    job, stream = scene.get("--overwrite")
    assert stream.whole(link, kind=Entry.SYMLINK, target=str(scene.outside)).verdict == Verdict.DONE
    for path in (f"{link}/secret", f"{link}/new/x"):
        assert_refused(stream.whole(path, b"lie", replace=True), "not followed")
        assert_refused(stream.offer(path, 6), "not followed")
    assert_refused(stream.whole(link, kind=Entry.FOLDER, mode=0o777), "not followed")
    assert stream.whole("t/twin", kind=Entry.HARDLINK, target=f"{link}/secret",
                        size=6).verdict in (Verdict.COPY, Verdict.FAILED)
    assert finish(scene, job, stream).code == 1


def test_only_the_command_can_allow_replacing_or_writing(scene):
    make_tree(scene.here, {"t": "old"})
    job, stream = scene.get()
    assert stream.whole("t", b"new", replace=True).verdict == Verdict.CHANGED
    assert send_large(stream, "t", CHUNKS).verdict == Verdict.CHANGED
    scene.source.hang_up(job)
    job, stream = scene.get("--overwrite", "--dry-run")
    assert_refused(stream.whole("t", b"new", replace=True), "writes no files")
    assert_refused(stream.open("t", 3, replace=True)[1], "cannot take")
    scene.source.hang_up(job)
    assert (scene.here / "t").read_text() == "old"


def test_a_file_that_does_not_add_up_gets_no_name(scene):
    job, stream = scene.get()
    shifted = [CHUNKS[0], (PART - 1, CHUNKS[1][1]), CHUNKS[2]]
    for sent, claimed in [(CHUNKS[:2], CHUNKS), (CHUNKS[::2], CHUNKS[::2]), (shifted, shifted),
                          ([*CHUNKS[:2], (2**63 - 1, b"x")], CHUNKS),
                          (CHUNKS, [(0, bytes(PART)), *CHUNKS[1:]])]:
        assert send_large(stream, "t", sent, claimed).verdict == Verdict.CHANGED
    assert_refused(stream.whole("t", b"hello", size=6), "wrong length")
    assert stream.whole("t", b"hellp", hashed=b"hello").verdict == Verdict.CORRUPT
    assert finish(scene, job, stream).code == 1
    assert not (scene.here / "t").exists()


@pytest.mark.parametrize("into", ["here", "-"])
@pytest.mark.parametrize("ending", ["finish", "a welcome that says finished"])
def test_half_a_file_is_never_done(scene, into, ending):
    job, stream = scene.get(into=into)
    file, _ = stream.open("t", len(DATA))
    for chunk in CHUNKS[::2]:
        assert stream.chunk(file, *chunk).verdict == Verdict.DONE
    if ending == "finish":
        assert stream.finish().verdict == Verdict.FATAL
    else:
        stream.close()
        scene.source.accept(job, Standing.FINISHED)
    result = scene.source.hang_up(job)
    assert result.code == 1 and not (scene.here / "t").exists()
    assert into != "-" or CHUNKS[0][1].startswith(result.data)
    scene.node.run("partials", "--clear")


def test_standard_output_gets_one_file_and_no_byte_twice(scene):
    job, stream = scene.get(into="-")
    assert_refused(stream.whole("t", b"lie"), "writes no files")
    file, _ = stream.open("t", len(DATA))
    assert_refused(stream.open("t", 1)[1], "only one file")
    for chunk in [CHUNKS[1], (PART, bytes(PART)), (1, bytes(PART)), (len(DATA), b"x"), *CHUNKS]:
        stream.chunk(file, *chunk)
    assert stream.end(file, CHUNKS).verdict == Verdict.DONE
    assert finish(scene, job, stream).data == DATA


def test_frames_out_of_turn_end_the_stream(scene):
    job, stream = scene.get()
    for bad in (*(header(kind, 0, 0) for kind in (Frame.JOB, Frame.WELCOME, Frame.OUTCOME)),
                header(Frame.CHUNK, 0, 2**32 - 1)):
        with pytest.raises(Closed):
            stream.send(bad)
            stream.whole("t", b"x")
        stream = scene.source.accept(job)
    assert scene.source.hang_up(job).code == 1 and not (scene.here / "t").exists()


def test_a_job_of_its_own_with_our_id_does_not_take_our_cancel(scene):
    job, _ = scene.get()
    [ours] = scene.node.json("jobs")["jobs"]
    liar = RawPeer(scene.node, "nas")
    liar.join(job=ours["id"])
    scene.node.run("cancel", ours["id"])
    result = scene.source.hang_up(job)
    liar.start_over()
    assert "was cancelled" in result.err


def test_its_words_reach_the_terminal_as_text(scene):
    job, stream = scene.get("--dry-run")
    listing = scene.node.start("ls", "nas:share")
    for each in (stream, scene.source.accept(listing)):
        for kind in ("error", "warning", "plan", "entry", "new"):
            each.note(kind, f"t/{ESCAPE}said", f"{ESCAPE}said")
        each.finish(failed=1)
    refused, _ = scene.get(standing=Standing.REFUSED, reason=f"{ESCAPE}said")
    for text in [each.wait(1).text for each in (job, listing, refused)] + [scene.node.logs()]:
        assert "said" in text and "\x1b" not in text


def test_random_requests_gain_nothing(scene):
    verdicts = set()
    for seed in range(SEEDS // 2):
        draw = random.Random(seed)
        job, stream = scene.get(*draw.choice(((), ("--overwrite",), ("--overwrite", "--checksum"))),
                                into=draw.choice(("here", "here", "-")))
        verdicts |= ask_wildly(stream, draw, scene.outside)
        result = scene.source.hang_up(job)
        assert result.code == 1 and "\x1b" not in result.text, seed
    scene.node.run("partials", "--clear")
    assert {Verdict.DONE, Verdict.PENDING, Verdict.CHANGED, Verdict.FAILED} <= verdicts
