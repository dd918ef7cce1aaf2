"""A gateway that has a node's key and answers as the test says."""

import json
import socket
import ssl
import threading
import time

from calling import PORT

HEALTH = {"version": 1, "class": "lan", "plain": False, "paired": True}


def http(body, status=200):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(data), data)


class FakeGateway:
    """Health gets `answer` after `delay`, and `seen` has the requests for it. `others` has the
    answers for other paths."""

    def __init__(self, node, address):
        self.answer, self.delay, self.seen, self.connections = http(HEALTH), 0.0, [], 0
        self.others = {}
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(node.home / "cert.pem", node.home / "key.pem")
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
                path = request.partition(b" ")[2].partition(b" ")[0].decode()
                if not request.startswith(b"GET /v1/health "):
                    stream.sendall(self.others.get(path, http({}, 404)))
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
