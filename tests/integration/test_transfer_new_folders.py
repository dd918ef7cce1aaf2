"""Small files go to a folder that the job has made unasked, and have no name until durable."""

import os
import resource

from netlab import wait_for
from sending import errors, send, start_send
from trees import KiB, assert_same, make_tree, temporaries

FILES = 600  # well past the first offers, which leave before any reply


def numbered(root, size):
    return make_tree(root, {f"{n}": f"{n:>{size}}" for n in range(FILES)})


def test_modes_hold_whatever_the_umask_and_with_few_descriptors(make_pair):
    pair = make_pair("thunderbolt", up=False)
    pair.a.up()

    def restrict():
        os.umask(0o027)
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    pair.b.run("up", "--detach", preexec_fn=restrict)
    pair.a.wait_route(pair.b, "thunderbolt")
    tree = numbered(pair.a.files / "t", 10)
    for n in range(FILES):
        (tree / f"{n}").chmod([0o640, 0o640, 0o666, 0o400, 0o755][n % 5])
    send(pair.a, tree)
    assert_same(tree, pair.b.inbox / "t")
    assert not temporaries(pair.b.inbox)


def test_a_name_that_appears_meanwhile_is_not_replaced(make_pair, shim):
    pair = make_pair("thunderbolt", up=False)
    stall = pair.lab.folder / "stall"
    shim(pair.a, pair.a.files, STALL=stall)
    pair.up()
    tree, copy = numbered(pair.a.files / "t", KiB), pair.b.inbox / "t"
    last = os.listdir(tree)[-1]
    stall.touch()
    job = start_send(pair.a, tree)
    wait_for(copy.exists, "the folder")
    (copy / last).write_text("someone else's")
    stall.unlink()
    assert list(errors(job.wait(code=1).json)) == [f"t/{last}"]
    assert (copy / last).read_text() == "someone else's"
    assert len(os.listdir(copy)) == FILES
    shown = pair.a.run("jobs", "--all").out
    assert " 1 failed " in shown and "100%" not in shown
