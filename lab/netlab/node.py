"""A Fourwire node: a home folder on a host, and the real programs."""

import json
import os
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Optional

from .host import Host
from .util import LabError, Word, wait_for, word

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / os.environ.get("FOURWIRE_BUILD", "build")
PORTABLE = BUILD.name == "portable"  # made by `make test-portable`, inside the Linux build
PEERS = REPOSITORY / os.environ.get("FOURWIRE_PEERS", "build/peers")  # filled by scripts/peers
SERVICES = ("discovery", "router", "gateway", "transfer")  # those that every node runs
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")
# Tests poll with these. Each ends at once, and a search for leaks would more than double its cost.
BRIEF_COMMANDS = "status debug mesh route links peers id init peer down".split()


@dataclass
class Result:
    code: int
    data: bytes  # standard output
    err: str

    @property
    def out(self) -> str:
        return os.fsdecode(self.data)

    @property
    def text(self) -> str:
        """Both outputs."""
        return self.out + self.err

    @property
    def lines(self) -> list[Any]:
        """Standard output as JSON lines."""
        return [json.loads(line) for line in self.data.splitlines()]

    @property
    def json(self) -> Any:
        """Standard output's one JSON value, or the last of its JSON lines."""
        try:
            return json.loads(self.data)
        except ValueError:
            return self.lines[-1]


class Running:
    """A command under way. Its outputs go to files, so it never waits for a reader."""

    def __init__(self, node: "Node", argv: list[Word], **options: Any) -> None:
        self._title = f"{node.name}: {' '.join(map(word, argv))}"
        self._out, self._err = node.new_file(".out"), node.new_file(".err")
        with self._out.open("ab") as out, self._err.open("ab") as err:
            options = {"stdout": out, "stderr": err, **options}
            self.process = node.host.spawn(*argv, **options)
        self.pid = self.process.pid

    def so_far(self) -> Result:
        return Result(self.process.returncode, self._out.read_bytes(),
                      os.fsdecode(self._err.read_bytes()))

    def is_running(self) -> bool:
        return self.process.poll() is None

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def wait(self, code: Optional[int] = 0, timeout: float = 60,
             input: Optional[bytes] = None) -> Result:
        """Fails unless the exit code is `code`; None accepts any."""
        try:
            if input is not None:
                self.process.communicate(input, timeout)
            self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise LabError(f"{self._title} took over {timeout} s:\n"
                           f"{self.so_far().text[-2000:]!a}") from None
        result = self.so_far()
        if code is not None and result.code != code:
            raise LabError(f"{self._title} gave {result.code}, not {code}:\n"
                           f"{result.data[-2000:].decode(errors='replace')}{result.err[-4000:]}")
        return result


class Node:
    def __init__(self, host: Host, name: str, folder: Path, root: bool = False) -> None:
        self.host, self.name, self.root = host, name, root
        self.home = folder / "home"
        self.inbox = self.home / "inbox"
        self.config = self.home / "fourwire.conf"
        self.files = folder / "files"  # the working folder of its commands
        self._outputs = folder / "outputs"
        for made in (self.files, self._outputs):
            made.mkdir(parents=True)
        reports = f"log_path={self._outputs}/sanitizer"
        # The link order check would refuse the tests' preloaded shims.
        self.env = {"FOURWIRE_HOME": str(self.home),
                    "ASAN_OPTIONS": f"{reports}:verify_asan_link_order=0",
                    "UBSAN_OPTIONS": f"{reports}:print_stacktrace=1",
                    "TSAN_OPTIONS": f"{os.environ.get('TSAN_OPTIONS', '')}:{reports}"}
        self.programs = BUILD / "bin"
        self.wrapper: list[Word] = []  # a command that replaces itself with each program
        self.may_restart: set[str] = set()  # services whose restart is no fault

    def new_file(self, suffix: str) -> Path:
        descriptor, name = tempfile.mkstemp(suffix, dir=self._outputs)
        os.close(descriptor)
        return Path(name)

    def start(self, *args: Word, program: str = "fourwire", cwd: Optional[Word] = None,
              env: Optional[Mapping[str, str]] = None, **options: Any) -> Running:
        """Starts a program of the build. `options` go to Popen."""
        env = {**self.env, **(env or {})}
        if program == "fourwire" and args and args[0] in BRIEF_COMMANDS:
            env["ASAN_OPTIONS"] = f"{env.get('ASAN_OPTIONS', '')}:detect_leaks=0"
        return Running(self, [*self.wrapper, self.programs / program, *args], root=self.root,
                       cwd=cwd or self.files, env=env, **options)

    def run(self, *args: Word, code: Optional[int] = 0, input: Optional[Word] = None,
            timeout: float = 60, **options: Any) -> Result:
        """Runs `fourwire ARGS`, and fails unless the exit code is `code`; None accepts any."""
        if input is None:
            return self.start(*args, **options).wait(code, timeout)
        running = self.start(*args, stdin=subprocess.PIPE, **options)
        return running.wait(code, timeout, os.fsencode(word(input)))

    def json(self, *args: Word, **options: Any) -> Any:
        """Runs `fourwire ARGS --json`, and returns the last value that it printed."""
        return self.run(*args, "--json", **options).json

    def call(self, service: str, method: str, **fields: Any) -> Any:
        return self.run("debug", "call", service, method, json.dumps(fields)).json

    def configure(self, text: str) -> None:
        """Appends to the config. A running stack sees it after reload()."""
        with self.config.open("a") as config:
            config.write(f"\n{text}\n")

    def reload(self) -> None:
        self.run("reload")

    def up(self, *args: Word) -> "Node":
        self.run("up", "--detach", *args)
        return self

    def down(self) -> None:
        """Stops the stack; fails if a service had restarted that was not meant to."""
        restarted = self._unexpected_restarts()
        self.run("down", code=None if restarted is None else 0)
        if restarted:
            raise LabError(f"{self.name}: restarted unexpectedly: {', '.join(restarted)}")

    def _unexpected_restarts(self) -> Optional[list[str]]:
        """None if the stack is not up."""
        status = self.run("status", "--json", code=None)
        services = status.json.get("services") if status.data else None
        if not services or not any(state.get("pid") for state in services.values()):
            return None
        return [name for name, state in services.items()
                if state["restarts"] and name not in self.may_restart]

    def card(self) -> str:
        return self.run("id").out.strip()

    def trust(self, other: "Node") -> None:
        self.run("peer", "add", other.card())

    def pair(self, other: "Node") -> None:
        self.trust(other)
        other.trust(self)

    def route(self, peer: "Node") -> Any:
        return self.json("route", peer.name, code=None)

    def wait_route(self, peer: "Node", link: Optional[str]) -> Any:
        """Waits until the route is over that kind of link, or with None until there is none."""
        def check() -> Any:
            route = self.route(peer)
            return route if (route["link"] if route["kind"] else None) == link else None
        return wait_for(check, f"{self.name}'s route to {peer.name} to be {link}", every=0.1)

    def services(self) -> Any:
        return self.json("status", code=None)["services"]

    def pid(self, service: str) -> int:
        pid = int(self.services()[service]["pid"] or 0)
        if pid <= 0:
            raise LabError(f"{self.name}: {service} is not running")
        return pid

    def kill(self, service: str, number: int = signal.SIGKILL) -> None:
        self.may_restart.add(service)
        os.kill(self.pid(service), number)

    def crash(self) -> None:
        """Ends the whole stack as a power cut would: no process sees another go."""
        pids = [int(state["pid"]) for state in self.services().values() if state["pid"]]
        status = Path(f"/proc/{pids[0]}/status").read_text()
        pids.insert(0, int(status.partition("PPid:")[2].split()[0]))
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        for pid in reversed(pids):
            os.kill(pid, signal.SIGKILL)

        def holds_files(pid: int) -> bool:
            """Its locks hold until it is a zombie with no other thread."""
            try:
                text = Path(f"/proc/{pid}/status").read_text()
                return "Z (zombie)" not in text or "Threads:\t1\n" not in text
            except OSError:
                return False
        wait_for(lambda: not any(map(holds_files, pids)), "the stack to die")

    def logs(self, *service: str) -> str:
        return self.run("logs", *service).out

    def log_files(self) -> list[Path]:
        return sorted(p for p in (self.home / "state").rglob("*.log*") if p.is_file())

    def sanitizer_reports(self) -> list[str]:
        reports = [p.read_text(errors="replace") for p in self._outputs.glob("sanitizer.*")]
        for path in [*self._outputs.glob("*.err"), *self.log_files()]:
            reports.append(path.read_text(errors="replace"))
        found = [(text, SANITIZER_REPORT.search(text)) for text in reports]
        return [text[max(0, match.start() - 200):][:6000] for text, match in found if match]
