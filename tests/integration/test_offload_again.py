"""An offload that was cut short is finished by the same command, whatever it left behind."""

import signal
import time

from cards import contents, findings, make_card, offload
from netlab import wait_for
from trees import KiB, MiB, edit, make_file, make_tree, temporaries


def test_a_damaged_partial_file_is_not_taken_for_another_card(make_pair, shim):
    pair = make_pair("ethernet", up=False)
    a, inbox = pair.a, pair.b.inbox
    card = make_file(a.files / "A001/clip", 6 * MiB).parent
    shim(a, card, READ_MBPS=8)
    pair.up()
    job = a.start("offload", card, "--to", "nas:")
    wait_for(lambda: any(part.stat().st_size >= 2 * MiB for part in temporaries(inbox)), "a part",
             every=0.005)
    job.signal(signal.SIGINT)
    job.wait(None)
    wait_for(lambda: all(job["ended"] for job in pair.b.call("transfer", "state")["jobs"]))
    [part] = temporaries(inbox)
    edit(part, 300 * KiB, keep_time=True)
    other = make_file(a.files / "other/A001/clip", 6 * MiB, seed=1).parent
    assert "another card" in offload(a, other, to=["nas:"], code=1).last
    offload(a, card, to=["nas:"])
    assert contents(inbox / "A001") == contents(card)


def test_a_manifest_that_never_reached_the_chain_is_not_in_the_way(pair):
    card = make_card(pair.a.files / "A001", size=10)
    dates = [time.strftime("%Y-%m-%d_%H%M%SZ", time.gmtime(time.time() + n)) for n in range(60)]
    copy = make_tree(pair.a.files / "raid/A001",
                     {f"ascmhl/0001_A001_{date}.mhl": "left" for date in dates})
    make_tree(copy, {f"ascmhl/.fourwire-{32 * '0'}.part": "of another, which had no name yet"})
    offload(pair.a, card, to=["./raid"])
    assert not temporaries(copy)
    assert findings(pair.a, copy, code=0) == {}
