"""Records the frames that cross an interface."""

import socket
import threading

from .host import Host

ETH_P_ALL = 3
MOST_BYTES = 64 << 20


class Capture:
    """`with wire.capture() as seen: ...`, then `b"text" in seen` and `seen.size`.

    Frames may be dropped under load, so a claim that something is absent should also check `size`.
    """

    def __init__(self, host: Host, interface: str) -> None:
        self.frames: list[bytes] = []
        self.size = 0
        self._socket = host.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MOST_BYTES)
        self._socket.bind((interface, ETH_P_ALL))
        self._socket.settimeout(0.05)
        self._stopping = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        while self.size < MOST_BYTES:
            try:
                frame = self._socket.recv(1 << 17)
            except OSError:  # quiet, or unplugged
                if self._stopping:
                    return
                continue
            self.frames.append(frame)
            self.size += len(frame)

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._reader.join()
        self._socket.close()

    def __contains__(self, text: bytes) -> bool:
        return any(text in frame for frame in self.frames)
