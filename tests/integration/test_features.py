"""The two ends of a session agree on features before anything is changed."""

from contextlib import closing

from rawpeer import RawPeer, RawSource, Standing


def test_a_node_refuses_a_job_that_needs_what_it_lacks(pair):
    stream = RawPeer(pair.b).greet(remote="new", needs=["a-later-feature"])
    assert stream.standing == Standing.REFUSED
    assert "'a-later-feature'" in stream.reason and "upgrade Fourwire on nas" in stream.reason
    assert not (pair.b.inbox / "new").exists()


def test_a_job_that_needs_what_the_peer_lacks_fails_and_says_to_upgrade_it(make_pair):
    pair = make_pair("thunderbolt")
    with closing(RawSource(pair.b)) as source:
        job = pair.a.start("get", "nas:pool/x", "new/folder", "--exclude", "a/**/b", "--json")
        while source.accept(job):
            continue
        result = job.wait(1)
    assert "upgrade Fourwire on nas" in result.text and "peer_too_old" in result.out
    assert not (pair.a.files / "new").exists()


def test_a_mirror_is_refused_by_a_peer_that_would_remove_nothing(make_pair):
    pair = make_pair("thunderbolt")
    with closing(RawSource(pair.b)) as source:
        for words in ["get", "nas:pool/x", "new"], ["send", pair.a.config, "nas:"]:
            job = pair.a.start(*words, "--mirror", "--json")
            while source.accept(job):
                continue
            assert job.wait(1).json["cause"] == "peer_too_old"
