"""Starting jobs and catching them mid-way."""

import re

from netlab import wait_for


def send(node, *args, **options):
    """Sends to the inbox of "nas", and returns the summary."""
    return node.json("send", *args, "nas:", **options)


def start_send(node, *args, **options):
    return node.start("send", *args, "nas:", "--json", **options)


def carried(wire, size, job):
    """Waits until the wire has carried `size` more bytes; the job must still be running."""
    goal = wire.bytes() + size
    wait_for(lambda: wire.bytes() >= goal or not job.is_running(),
             f"{size} bytes on {wire.interface}", timeout=30, every=0.005)
    assert job.is_running(), job.so_far().text


def running_jobs(node):
    return [job for job in node.call("transfer", "state")["jobs"] if not job["ended"]]


def wait_idle(*nodes):
    """An end whose peer vanished keeps the job for the retry time and 11 s more."""
    wait_for(lambda: not any(running_jobs(node) for node in nodes), "all jobs to end", timeout=30)


def by_link(summary):
    """The bytes that a job says it moved over each kind of link."""
    links = {}
    for route in summary["routes"]:
        links[route["link"]] = links.get(route["link"], 0) + route["bytes"]
    return links


def errors(summary):
    return {error["path"]: error["reason"] for error in summary["errors"]}


def unescape(text):
    """A name's bytes from its JSON form, in which a backslash is doubled or begins \\xNN."""
    return re.sub(rb"\\(?:\\|x(..))", lambda m: bytes([int(m[1], 16)]) if m[1] else b"\\",
                  text.encode())
