"""What `send` and `get` check before they begin, and what they say afterwards."""

from netlab import wait_for
from trees import MiB, make_file, make_tree


def share(node, **files):
    folder = make_tree(node.files / "s", files)
    node.configure(f"[shares]\ns = {folder}")
    node.reload()
    return folder


def test_a_mistake_in_the_arguments_changes_nothing(pair):
    desk, nas = pair.a, pair.b
    share(nas, f="f")
    make_tree(desk.files, {"x": "x"})
    dashes = ["\u2013-dry-run", "\u2014dry-run", "-\u2013dry-run", "\u2212n", "\u2011\u2011dry-run",
              "\uff0dn", "\u200b--dry-run", "\u00a0--dry-run"]
    for args, words in [
        *((["send", dash, "x", "nas:new"], "dash") for dash in dashes),
        (["get", "nas:s/f", dashes[0]], "dash"),
        *((["send", "x", f"nas:{path}"], "carriage return") for path in ["\r", "a\r", "a\r/b"]),
        *((["send", "x", f"nas:{path}"], "invisible")
          for path in ["a\n", "a\t", "\ufeffa", "a\u200bb", "a\u00a0", "a\u00a0--dry-run"]),
        (["send", "x", "nas:a "], "space"),
        (["send", "-", "--name", "a\r", "nas:"], "carriage return"),
        (["send", "x", "nas:", "--exclude", "x\r"], "carriage return"),
        (["send", "x", "nas:", "--receipt", "r\r"], "carriage return"),
        (["get", "nas:s/f", "new\r"], "carriage return"),
        *((["get", "nas:s/f", place], f"./{place}") for place in ["desk:", "desk:a", "me@desk:"]),
    ]:
        failed = desk.run(*args, code=2)
        assert words in failed.err and failed.err.count("\n") == 1, args
    assert desk.json("send", "x", "gone", "nas:new", code=1)["cause"] == "not_found"
    for source in "s/gone", "gone/f":
        desk.run("get", f"nas:{source}", "new/deep", code=1)
    assert not list(nas.inbox.iterdir()) and [path.name for path in desk.files.iterdir()] == ["x"]


def test_names_that_only_look_like_mistakes_work(pair):
    desk, nas = pair.a, pair.b
    share(nas, f="f")
    make_tree(desk.files, {"\u2013 notes": "n"})
    folder = "9.41\u202fAM \u2013 \u0645\u06cc\u200c\u0631\u0648\u0645"
    desk.run("send", "\u2013 notes", f"nas:{folder}", "--exclude", "Icon\r")
    assert (nas.inbox / folder / "\u2013 notes").exists()
    desk.run("get", "nas:s/f", "./desk:")
    assert (desk.files / "desk:/f").exists()


def test_the_summary_says_where_files_went_and_counts_skipped_ones_apart(pair):
    desk, nas = pair.a, pair.b
    share(nas, f="f")
    make_tree(desk.files, {"film/a": "a" * 100, "x": "x"})
    assert desk.run("send", "film", "nas:svr").out.startswith(
        "Sent 1 file (100 B) to nas, inbox/svr/film in ")
    assert "already there (nas, inbox/svr/film)" in desk.run("send", "film", "nas:svr").out
    shown = desk.run("send", "film", "x", "nas:svr").out
    assert shown.startswith("Sent 1 file (1 B) to nas, inbox/svr in ") and "1 already" in shown
    last = desk.json("send", "film", "nas:svr")
    assert (last["destination"], last["skipped_bytes"], last["cause"]) == (
        "inbox/svr/film", 100, None)
    assert f"from nas to {desk.files}/new/f in " in desk.run("get", "nas:s/f", "new").out
    assert f"from nas to {desk.files}/f in " in desk.run("get", "nas:s/f", ".").out


def test_an_error_names_its_end_and_its_cause(pair):
    desk, nas = pair.a, pair.b
    share(nas, f="theirs")
    make_tree(desk.files, {"f": "ours"})
    make_tree(nas.inbox, {"f": "other"})
    for args, end, cause in [(["send", "f", "nas:"], "nas", "differs"),
                             (["get", "nas:s/f", "."], "this machine", "differs"),
                             (["get", "nas:s/gone", "."], "nas", "not_found"),
                             (["get", "nas:gone/f", "."], "nas", "no_share")]:
        last = desk.json(*args, code=1)
        (error,) = last["errors"]
        assert error["reason"].startswith(f"on {end}: "), args
        assert error["cause"] == last["cause"] == cause, args
    assert desk.json("ls", "nas:s/gone", code=1)["cause"] == "not_found"
    assert desk.json("links", "--bogus", code=2)["cause"] == "usage"
    nas.run("peer", "remove", "desk")
    assert desk.run("send", "f", "nas:", code=4).err.count("\n") == 1
    nas.down()
    assert desk.json("send", "f", "nas:", code=3)["cause"] == "unreachable"
    desk.down()
    assert desk.json("jobs", code=3)["cause"] == "not_running"


def test_down_during_a_job_gives_one_message(pair):
    make_file(pair.a.files / "big", 8 * MiB)
    for stopped in pair.b, pair.a:
        sending = pair.a.start("send", "big", "nas:", "--limit", "200K", "--retry", "1m")
        wait_for(lambda: any(job["bytes_done"] for job in pair.a.json("jobs")["jobs"]))
        stopped.down()
        if stopped is pair.a:
            (line,) = sending.wait(1).err.splitlines()
            assert "was stopped" in line and "resume" in line
        else:
            wait_for(lambda: sending.so_far().err, "a message")
            stopped.up()
            (line, *_) = sending.so_far().err.splitlines()
            assert line.startswith("fourwire: waiting: ") and "nas" in line
            assert sending.so_far().err.count("waiting") == 1
            sending.process.terminate()
            sending.wait(1)
