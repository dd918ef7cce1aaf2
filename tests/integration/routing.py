"""Asking the router and discovery directly, and a scripted gateway."""

import json
import socket
import ssl
import threading
import time

from netlab import wait_for

PORT = 5201
BEACON_PORT = 25201
BEACON_GROUP = "239.255.52.1"
HEALTH = {"version": 1, "class": "lan", "plain": False, "paired": True}


def start(*nodes):
    for starting in [node.start("up", "--detach") for node in nodes]:
        starting.wait()


def paired(lab, desk, nas, a_config="", b_config=""):
    """Two running nodes on hosts that are wired already."""
    a, b = lab.node(desk, config=a_config), lab.node(nas, config=b_config)
    a.pair(b)
    start(a, b)
    return a, b


def ask(node, peer="nas", **query):
    """The router's answer, with the winning candidate's fields added."""
    route = node.call("router", "route", peer=peer, **query)
    working = [each for each in route["candidates"] if each["state"] == "ok"]
    return {**route, **(working[0] if working else {"kind": None, "link": None})}


def links(node):
    return {link["interface"]: link for link in node.call("discovery", "state")["links"]}


def peer_of(node, name="nas"):
    return next(peer for peer in node.call("discovery", "state")["peers"] if peer["name"] == name)


def endpoints(node, name="nas"):
    """Maps each address that the peer has now to its kind of link."""
    return {each["address"]: each["link"] for each in peer_of(node, name)["endpoints"]
            if each["source"] != "earlier"}


def wait_endpoint(node, address, name="nas"):
    """Only looks: it is a beacon or a hello that must bring the news."""
    wait_for(lambda: address in endpoints(node, name), f"{node.name} to learn of {address}")


def move(end, address):
    end.host.ip(f"addr del {end.addresses[0]} dev {end.interface}",
                f"addr add {address} dev {end.interface}")
    end.addresses = [address]


def http(body, status=200):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(data), data)


class FakeGateway:
    """Holds a node's key and answers health as the test says. `seen` has the requests for it."""

    def __init__(self, node, address):
        self.answer, self.delay, self.seen, self.connections = http(HEALTH), 0.0, [], 0
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*(next(node.home.rglob(name)) for name in ("cert.pem", "key.pem")))
        self._socket = node.host.socket()
        self._socket.bind((address, PORT))
        self._socket.listen(64)
        self._socket.settimeout(None)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            try:
                connection = self._socket.accept()[0]
            except OSError:
                return
            self.connections += 1
            threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        connection.settimeout(10)
        try:
            with connection, self.tls.wrap_socket(connection, server_side=True) as stream:
                request = stream.recv(65536)
                if not request.startswith(b"GET /v1/health "):
                    stream.sendall(http({}, 404))
                    return
                self.seen.append(request)
                time.sleep(self.delay)
                stream.sendall(self.answer)
        except OSError:  # the client gave up, as some tests mean it to
            pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
