"""A process that keeps namespaces alive, and cleans up when its standard input closes.

The kernel closes that pipe however the lab ends, and the keeper has a session of its own, so even
a kill -9 of the lab's whole process group leaves nothing behind.
"""

import subprocess

from .util import PATH, Unavailable


class Keeper:
    def __init__(self, enter: list[str], setup: str = ":", cleanup: str = ":") -> None:
        """`enter` is a command prefix; `setup` and `cleanup` are shell code that runs inside."""
        script = f"set -e; {setup}; set +e; echo ready; exec >/dev/null 2>&1; read -r _; {cleanup}"
        self._process = subprocess.Popen(
            [*enter, "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, start_new_session=True, text=True, env={"PATH": PATH},
            cwd="/")
        self.pid = self._process.pid
        assert self._process.stdout
        with self._process.stdout as output:
            said = output.read()
        if not said.endswith("ready\n"):
            self.close()
            raise Unavailable(f"cannot make namespaces here ({said.strip()}); where ordinary users "
                              "may not, as on Ubuntu 24.04, run as root")

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait(120)
