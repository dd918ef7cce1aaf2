"""A malformed call gets an error, and the service goes on."""

import random

import msgpack
import zmq


def envelope(**fields):
    return msgpack.packb({"version": 1, "id": 7, "method": "ping", **fields})


REFUSED = [
    (b"\xc1", "malformed"),
    (envelope()[:-2], "malformed"),
    (b"\xdd\xff\xff\xff\xff", "malformed"),
    (b"\x91" * 100000 + b"\0", "malformed"),
    (envelope(id="seven"), "id has the wrong type"),
    (envelope(method="m" * 1000), "limit"),
    (b"", "version"),
    (envelope(version=2), "version 2"),
    (envelope(method="dance"), "no method 'dance'"),
    (envelope(method="log_level", body=msgpack.packb({"level": 3})), "level has the wrong type"),
]


def test_every_service_refuses_malformed_calls_and_goes_on(lab):
    node = lab.node(lab.host("desk")).up()
    noise = random.Random(1)
    for service, before in node.services().items():
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.linger, socket.rcvtimeo = 0, 10000
            socket.connect(f"ipc://{node.home}/run/{service}.calls")

            def ask(*frames):
                socket.send_multipart(frames)
                return msgpack.unpackb(socket.recv())
            for message, words in REFUSED:
                reply = ask(message)
                assert reply["fault"] == 2 and words in reply["error"].decode(), service
            for _ in range(100):
                assert ask(*(noise.randbytes(n * 9) for n in range(noise.randrange(1, 5))))["fault"]
            assert msgpack.unpackb(ask(envelope())["body"])["pid"] == before["pid"]
