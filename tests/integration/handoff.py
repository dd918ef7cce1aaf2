"""Transfer's descriptor socket, in the framing of the build under test."""

import socket
import struct

import msgpack

from netlab.node import PORTABLE

KIND = socket.SOCK_STREAM if PORTABLE else socket.SOCK_SEQPACKET


def _path(node):
    return node.home / "run" / "transfer.fds"


def connect(node):
    connection = socket.socket(socket.AF_UNIX, KIND)
    connection.connect(str(_path(node)))
    return connection


def listen(node):
    """Takes the socket over from a running transfer."""
    _path(node).unlink()
    listener = socket.socket(socket.AF_UNIX, KIND)
    listener.bind(str(_path(node)))
    listener.listen()
    return listener


def send(connection, message, *descriptors):
    data = msgpack.packb(message)
    header = struct.pack("=HH", len(data), len(descriptors)) if PORTABLE else b""
    socket.send_fds(connection, [header + data], descriptors)


def receive_descriptor(connection):
    """In either framing it comes with a message's first bytes."""
    [descriptor] = socket.recv_fds(connection, 1 << 15, 1)[1]
    return descriptor
