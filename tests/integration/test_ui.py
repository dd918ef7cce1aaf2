"""The status page and /metrics."""

import http.client
import json
import os
import re
import signal
import subprocess
from urllib.parse import urlsplit

import pytest

from netlab import wait_for
from netlab.node import BUILD
from netlab.util import need
from trees import MiB, make_file


class Page:
    def __init__(self, node):
        self.node = node
        self.server = node.start("ui")
        self.url = wait_for(lambda: self.server.so_far().out, "the address").strip()
        self.port, self.token = urlsplit(self.url).port, self.url.partition("token=")[2]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.signal(signal.SIGTERM)
        self.server.wait()

    def get(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        with self.node.host.socket() as connection.sock:
            connection.sock.connect(("127.0.0.1", self.port))
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers

    def read(self, path):
        status, body, _ = self.get(path, Authorization=f"Bearer {self.token}")
        assert status == 200, body
        return body

    def render(self, *options):
        """What headless Chromium prints, once the page has had a few seconds of its own time."""
        return self.node.host.run(
            need("chromium"), "--headless", "--no-sandbox", "--disable-gpu",
            "--disable-background-networking", "--no-proxy-server", "--enable-logging=stderr",
            f"--user-data-dir={self.node.files}/browser", "--virtual-time-budget=2500", *options,
            self.url, env={"HOME": str(self.node.files)})


def test_only_a_local_caller_with_the_token_is_served(lab):
    host = lab.host("desk")
    wire = lab.wire(host, lab.host("other"), "ethernet")
    node = lab.node(host)
    with Page(node) as page:
        status, body, headers = page.get(f"/?token={page.token}")
        assert status == 200 and "<title>Fourwire" in body
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        for path in ["/", "/state", "/route?peer=nas", "/metrics", "/?token=", "/?token=0"]:
            assert page.get(path)[0] == 401
        assert page.get(f"/state?token={page.token}", Host=f"rebound.test:{page.port}")[0] == 403
        assert page.get(f"/state?token={page.token}", "POST")[0] == 405
        assert page.get(f"/other?token={page.token}")[0] == 404
        with host.socket() as outside, pytest.raises(ConnectionRefusedError):
            outside.connect((wire.a.address, page.port))
        assert 'fourwire_service_up{service="router"} 0' in page.read("/metrics")
        assert "--port" in node.run("ui", "--port", page.port, code=1).err
    assert os.stat(node.home / "ui.token").st_mode & 0o777 == 0o600
    with Page(node) as again:
        assert again.token == page.token


def test_the_page_and_the_metrics_show_a_job_and_keep_its_name_as_text(make_pair):
    pair = make_pair("thunderbolt", "wifi")
    name = "<img src=x id=injected>"
    source = make_file(pair.a.files / name, 2 * MiB)
    pair.a.run("send", source, "nas:")
    with Page(pair.a) as page:
        metrics = dict(line.rsplit(" ", 1) for line in page.read("/metrics").splitlines()
                       if not line.startswith("#"))
        labels = 'peer="nas",interface="tb0",link="thunderbolt",direction="out"'
        assert 2 * MiB <= int(metrics[f"fourwire_wire_bytes_total{{{labels}}}"]) < 3 * MiB
        assert metrics['fourwire_jobs_total{outcome="done"}'] == "1"
        assert metrics['fourwire_service_up{service="gateway"}'] == "1"
        assert json.loads(page.read("/route?peer=nas"))["fault"] == 0

        shown = page.render("--dump-dom")
        assert ":CONSOLE" not in shown.stderr
        wires = re.findall(r'<g class="wire ([^"]*)"', shown.stdout)
        assert wires == ["thunderbolt chosen", "wifi"]
        assert "All services ready" in shown.stdout
        assert ">&lt;img src=x id=injected&gt;<" in shown.stdout


def test_the_page_and_the_metrics_show_the_meshs_paths(mesh):
    a = mesh.node("a", config="[policy far]\nto = 192.0.2.0/24\nvia = b\nexit = c")
    b, c = mesh.node("b"), mesh.node("c")
    mesh.link(a, b)
    mesh.link(b, c)
    mesh.pair(a, b, c)
    mesh.up(a, b, c, only=["mesh"])
    mesh.wait(a, c, via="b")
    wait_for(lambda: mesh.peer(a, b)["rtt_ms"], "a round trip", every=0.1)
    with Page(a) as page:
        # The page leaves out a service that takes over a second to answer.
        metrics = wait_for(lambda: "mesh_policy_up{" in (text := page.read("/metrics")) and text)
        for line in ['peer_up{peer="c"} 1', 'tunnel_up{peer="c"} 0', 'policy_up{policy="far"} 1',
                     'rtt_seconds{peer="b",via="b"} ']:
            assert f"\nfourwire_mesh_{line}" in metrics
        assert re.search(r'mesh_bytes_total{peer="b",direction="in"} [1-9]', metrics)
        shown = wait_for(lambda: "● steering" in (dom := page.render("--dump-dom")).stdout and dom,
                         "the page to show the policy", timeout=60)
        assert ":CONSOLE" not in shown.stderr
        assert re.findall(r'<g class="hop mesh ([^"]*)"', shown.stdout) == ["chosen", "chosen"]
        assert ">via b<" in shown.stdout and "b → c" in shown.stdout
        assert re.search(r">[\d.]+ ms", shown.stdout)


def test_other_commands_load_no_http_library():
    needed = subprocess.run(["ldd", BUILD / "bin/fourwire"], capture_output=True, text=True).stdout
    assert "libzmq" in needed and "libmicrohttpd" not in needed and "libcurl" not in needed
