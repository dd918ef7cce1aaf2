"""Who may use `fourwire ui`, and /metrics. tests/page drives the page itself."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from netlab import wait_for
from netlab.browser import Page
from netlab.node import BUILD
from trees import MiB, make_file


def start(page, path, body=None, **headers):
    """As the page asks, unless `headers` says otherwise; None leaves one out."""
    connection = http.client.HTTPConnection("127.0.0.1", page.port)
    connection.sock = page.node.host.socket()
    connection.sock.connect(("127.0.0.1", page.port))
    headers = {"Authorization": f"Bearer {page.token}", "Origin": page.origin, **headers}
    connection.request("GET" if body is None else "POST", path,
                       json.dumps(body) if isinstance(body, dict) else body,
                       {name.replace("_", "-"): text for name, text in headers.items() if text})
    return connection


def ask(page, path, body=None, **headers):
    connection = start(page, path, body, **headers)
    response = connection.getresponse()
    answer = response.status, response.read().decode(), response.headers
    connection.close()
    return answer


def read_metrics(page):
    token = (page.node.home / "ui.token").read_text()
    status, body, _ = ask(page, "/metrics", Authorization=f"Bearer {token}", Origin=None)
    assert status == 200, body
    return body


def test_only_the_page_itself_is_served(lab):
    host = lab.host("desk")
    wire = lab.wire(host, lab.host("other"), "ethernet")
    node = lab.node(host)
    made = node.files / "made"
    change = {"path": str(made)}
    with Page(node) as page:
        for_metrics = (node.home / "ui.token").read_text()
        status, body, headers = ask(page, "/", Authorization=None)
        assert status == 200 and "<title>Fourwire" in body and page.token not in body
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        for token in [None, "Bearer ", f"Bearer {for_metrics}"]:
            assert ask(page, "/state", Authorization=token)[0] == 401
            assert ask(page, f"/mkdir?token={page.token}", change, Authorization=token)[0] == 401
        for headers in [{"Origin": None}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"},
                        {"Sec_Fetch_Site": "cross-site"},
                        {"Host": "rebound.test", "Origin": "http://rebound.test"}]:
            assert ask(page, "/mkdir", change, **headers)[0] == 403
        assert not made.exists()
        assert ask(page, "/mkdir", change)[0] == 200 and made.is_dir()
        assert ask(page, "/other")[0] == 404
        assert ask(page, "/run", "[")[0] == 400
        assert ask(page, "/run", "", Content_Length=str(33 * MiB))[0] == 413
        assert ask(page, "/run", {"command": "send", "options": {"command": "true"}})[0] == 400
        assert ask(page, "/call", {"method": "ticket", "request": {}})[0] == 400
        with host.socket() as outside, pytest.raises(ConnectionRefusedError):
            outside.connect((wire.a.address, page.port))
        assert ask(page, "/metrics", Authorization=None)[0] == 401
        assert ask(page, f"/metrics?token={for_metrics}", Authorization=None)[0] == 200
        assert 'fourwire_service_up{service="router"} 0' in read_metrics(page)
        assert "--port" in node.run("ui", "--port", page.port, code=1).err
        for place in ("cmdline", "environ"):
            assert page.token.encode() not in Path(f"/proc/{page.server.pid}/{place}").read_bytes()
    assert os.stat(node.home / "ui.token").st_mode & 0o777 == 0o600
    with Page(node) as again:
        assert again.token != page.token and (node.home / "ui.token").read_text() == for_metrics


def test_another_user_gains_nothing_by_the_token(lab):
    if os.geteuid():
        pytest.skip("only root can act as a second user")
    node = lab.node(lab.host("desk"), root=True)

    def status(path, token, *user):
        return node.host.run(*user, "curl", "-q", "-so", "/dev/null", "-w", "%{http_code}",
                             "--noproxy", "*", "-H", f"Authorization: Bearer {token}",
                             page.origin + path, cwd="/").stdout
    other = "setpriv", "--reuid=4242", "--regid=4242", "--clear-groups"
    with Page(node) as page:
        assert status("/state", page.token) == "200"
        assert status("/state", page.token, *other) == "403"
        assert status("/metrics", (node.home / "ui.token").read_text(), *other) == "200"


def test_a_dropped_file_gets_its_name_only_if_whole_and_the_metrics_count_it(make_pair):
    pair = make_pair("thunderbolt", "wifi")
    data = make_file(pair.a.files / "clip", 2 * MiB).read_bytes()

    def drop(page, name, part):
        command = start(page, "/run", {"command": "send", "arguments": ["-", "nas:"],
                                       "options": {"name": name}, "size": len(data)})
        output = command.getresponse()
        number = json.loads(output.readline())["id"]
        upload = start(page, f"/input?id={number}", part, Content_Length=str(len(data)))
        return output, upload

    def is_under_way(name):
        return any(job["what"] == name and job["bytes_done"] for job in pair.a.json("jobs")["jobs"])

    with Page(pair.a) as page:
        output, upload = drop(page, "whole", data)
        assert output.read().endswith(b'{"event":"exit","code":0}\n')
        assert (pair.b.inbox / "whole").read_bytes() == data
        metrics = dict(line.rsplit(" ", 1) for line in read_metrics(page).splitlines()
                       if not line.startswith("#"))
        labels = 'peer="nas",interface="tb0",link="thunderbolt",direction="out"'
        assert MiB <= int(metrics[f"fourwire_wire_bytes_total{{{labels}}}"]) < 3 * MiB
        assert metrics['fourwire_jobs_total{outcome="done"}'] == "1"
        assert metrics['fourwire_service_up{service="gateway"}'] == "1"

        output, upload = drop(page, "cut", data[:MiB])
        wait_for(lambda: is_under_way("cut"), "the first half")
        upload.sock.shutdown(socket.SHUT_RDWR)
        assert output.read().endswith(b'{"event":"exit","code":1}\n')

        hook = [{"key": "from", "value": "/a"}, {"key": "to", "value": "nas:"},
                {"key": "on_success", "value": "true"}]
        edit = {"method": "edit_schedule", "request": {"name": "x", "settings": hook}}
        assert "cannot set 'on_success'" in ask(page, "/call", edit)[1]

    page = Page(pair.a)
    output, upload = drop(page, "killed", data[:MiB])
    wait_for(lambda: is_under_way("killed"), "the first half")
    page.server.signal(signal.SIGKILL)
    wait_for(lambda: not pair.a.json("jobs")["jobs"] and not pair.b.json("jobs")["jobs"], "the end")
    assert [path.name for path in pair.b.inbox.glob("[!.]*")] == ["whole"]


def test_the_metrics_show_the_meshs_paths(mesh):
    a, b, c = mesh.steered_line()
    mesh.wait(a, c, via="b")
    wait_for(lambda: mesh.peer(a, b)["rtt_ms"], "a round trip", every=0.1)
    with Page(a) as page:
        # The page leaves out a service that takes over a second to answer.
        metrics = wait_for(lambda: "mesh_policy_up{" in (text := read_metrics(page)) and text)
        for line in ['peer_up{peer="c"} 1', 'tunnel_up{peer="c"} 0', 'policy_up{policy="far"} 1',
                     'rtt_seconds{peer="b",via="b"} ']:
            assert f"\nfourwire_mesh_{line}" in metrics
        assert re.search(r'mesh_bytes_total{peer="b",direction="in"} [1-9]', metrics)


def test_other_commands_load_no_http_library():
    needed = subprocess.run(["ldd", BUILD / "bin/fourwire"], capture_output=True, text=True).stdout
    assert "libzmq" in needed and "libmicrohttpd" not in needed and "libcurl" not in needed
