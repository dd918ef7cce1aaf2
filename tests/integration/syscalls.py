"""Records a program's system calls with strace, and reads the record back."""

import re
from dataclasses import dataclass

from netlab.util import need

STRING_MAX = 4 << 20
LINE = re.compile(r"(\d+) +(?:<\.\.\. \w+ resumed>)?(.*?)( <unfinished \.\.\.>)?\n")
CALL = re.compile(r"(\w+)\((.*)\) += (\?|-?\d+)(<[^>]*>)?")
STRING = re.compile(r'"([^"]*)"')


def _decode(escaped):
    return bytes.fromhex(escaped.replace("\\x", ""))


@dataclass
class Call:
    """It took effect at some moment between the lines `began` and `ended` of the record."""

    name: str
    words: list  # the arguments; a last one follows if it returned a descriptor
    result: int  # None if the program was killed first
    began: int
    ended: int

    def number(self, index):
        return int(self.words[index].partition("<")[0])

    def place(self, index):
        """What a descriptor is open on: a path, or "socket:[N]" and the like."""
        return _decode(self.words[index].partition("<")[2].partition(">")[0]).decode()

    def text(self, index):
        return _decode(self.words[index].strip('"')).decode()

    def data(self):
        """The bytes that a write of any kind has taken."""
        return b"".join(_decode(text) for word in self.words
                        for text in STRING.findall(word))[:self.result]


def recording(record, names, *options):
    """What to put before a command. Names that this processor lacks are left out."""
    return [need("strace"), "-f", "--seccomp-bpf", "-qq", "-y", "-xx", "-s", STRING_MAX,
            "-e", "signal=none", "-e", "trace=" + ",".join(f"?{name}" for name in names),
            "-o", record, *options]


def read_calls(record, first_line=0):
    """The calls that did not fail. `first_line` is the number to give the record's first line."""
    calls, unfinished = [], {}
    with record.open() as lines:
        for number, line in enumerate(lines, first_line):
            parts = LINE.fullmatch(line)
            if not parts:  # still being written
                break
            thread, text, goes_on = parts.groups()
            began, head = unfinished.pop(thread, (number, ""))
            if goes_on:
                unfinished[thread] = began, head + text
            elif (call := CALL.match(head + text)) and not call[3].startswith("-"):
                words = call[2].split(", ") + ([call[3] + call[4]] if call[4] else [])
                calls.append(Call(call[1], words, None if call[3] == "?" else int(call[3]), began,
                                  number))
    return calls
