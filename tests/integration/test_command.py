"""The command line with no service running: help, mistakes, init, cards and completion."""

import os
import re
import shlex
import subprocess

import pytest

from netlab.node import BUILD, REPOSITORY
from netlab.util import need


@pytest.fixture
def desk(lab):
    return lab.node(lab.host("desk"))


@pytest.fixture
def stopped(make_pair):
    return make_pair("ethernet", up=False)


def command_names(node):
    listing = node.run("--help").out.partition("Options of every command")[0]
    return re.findall(r"^  ([a-z]+(?: [a-z-]+)?)(?:  |$)", listing, re.M)


def options_in(text):
    return re.findall(r"^ .{5}(--[\w-]+)", text, re.M)


def test_every_command_has_help_and_is_in_the_manual_and_the_docs(desk):
    names = command_names(desk)
    assert {"send", "peer add", "up", "debug call"} <= set(names)
    page = desk.run("help", "--man").out.replace("\\-", "-")
    docs = (REPOSITORY / "docs/commands.md").read_text()
    for name in names:
        text = desk.run(*name.split(), "--help").out
        assert text.startswith(f"usage: fourwire {name} ")
        assert f'.SS "fourwire {name}' in page
        assert f"`{name}" in docs
        assert all(f"\\fB{option}\\fR" in page for option in options_in(text))
    options = options_in(desk.run("send", "--help").out)
    assert {"--overwrite", "--checksum"} <= set(options)
    assert [option for option in options if option not in docs] == []
    assert desk.run("--version").out == f"fourwire {(REPOSITORY / 'VERSION').read_text()}"


def test_the_manual_pages_format_without_warnings(desk):
    for page in (desk.run("help", "--man").out,
                 (REPOSITORY / "packaging/man/fourwire.conf.5").read_text()):
        shown = subprocess.run([need("man"), "--warnings", "-l", "-"], input=page, text=True,
                               capture_output=True, check=True)
        assert "SEE ALSO" in shown.stdout and not shown.stderr


def test_a_mistake_is_one_line_and_exit_2(desk):
    (desk.files / "plain").touch()
    for line, cause in [
        ("sned a nas:", "did you mean `fourwire send`"),
        ("mirror a nas:", "did you mean `fourwire send --mirror`"),
        ("cp a nas:", "did you mean `fourwire send`"),
        ("peer list", "did you mean `fourwire peers`"),
        ("send a nas", "with the colon"),
        ("send a nas:~/x", "not with ~"),
        ("send - nas:", "--name"),
        ("send - --name a/b nas:", "no folder"),
        ("send a - --name x nas:", "only source"),
        ("send a --name x nas:", "only for standard input"),
        ("send a nas: --limit fast", "'fast'"),
        ("send a nas: --streams 0", "from 1 to 16"),
        ("send a nas: --retry soon", "'soon'"),
        ("send a nas: --receipt-sha256", "needs --receipt"),
        ("get nas: .", "fourwire ls nas:"),
        ("get nas:film plain", "not a folder"),
        ("peer add hello", "not a card"),
        ("peer remove nas", "no peer is named 'nas'"),
        ("join", "no invitation"),
        ("init --name 'my desk'", "cannot be a name"),
        ("'\x1b[2J\n'", "\\x1b[2J\\x0a"),
    ]:
        result = desk.run(*shlex.split(line), code=2)
        assert cause in result.err and result.err.count("\n") == 1 and not result.out, line
    assert "usage: " in desk.run("peer", code=2).err
    assert "peer remove" in desk.run("peer", code=2).err
    failure = desk.json("links", "--bogus", code=2)
    assert failure["ok"] is False and "--bogus" in failure["error"]


def test_with_the_stack_down_commands_say_how_to_start_it(stopped):
    for line in ["send x nas:", "get nas:film .", "ls nas:", "route nas", "ticket nas", "jobs",
                 "partials"]:
        assert "`fourwire up" in stopped.a.run(*line.split(), code=3).err, line
    last = stopped.a.json("send", "x", "nas:", code=3)
    assert (last["ok"], last["files"], last["wire_bytes"], last["routes"]) == (False, 0, 0, [])
    assert "`fourwire up" in last["errors"][0]["reason"]
    assert stopped.a.json("route", "nas", code=3)["kind"] is None
    piped = stopped.a.run("get", "nas:film/x", "-", "--json", code=3)
    assert not piped.out and piped.err.startswith('{"ok": false')


def test_init_keeps_the_key_and_the_config(lab):
    node = lab.blank_node(lab.host("desk"))
    assert "fourwire init" in node.run("id", code=2).err
    first = node.json("init", "--name", "desk")
    assert first["created"] and node.inbox.is_dir()
    assert (node.home / "key.pem").stat().st_mode & 0o777 == 0o600
    config = node.config.read_text()
    again = node.run("init", "--name", "other", "--json")
    assert again.json == {**first, "created": False} and "stays 'desk'" in again.err
    assert node.config.read_text() == config
    # What the comments offer must be settings that work.
    node.config.write_text(re.sub(r"^; (?=\w+ = |\[)", "", config, flags=re.M))
    assert node.json("init", env={"HOME": "/home/me"})["inbox"] == "/home/me/Incoming"


def test_a_config_written_first_is_kept_and_its_inbox_is_not_made(lab):
    node = lab.blank_node(lab.host("desk"))
    node.home.mkdir()
    text = f"[node]\nport = 6000\ninbox = {node.files}/unmounted/in\n"
    node.config.write_text(text)
    node.run("init", "--name", "studio")
    card = node.json("id")
    assert (card["name"], card["port"]) == ("studio", 6000)
    assert node.config.read_text() == text and not (node.files / "unmounted").exists()


def test_without_a_home_the_xdg_folders_are_used(lab):
    node = lab.blank_node(lab.host("desk"))
    env = {"FOURWIRE_HOME": "", "HOME": str(node.files), "XDG_CONFIG_HOME": "",
           "XDG_DATA_HOME": f"{node.files}/data", "XDG_STATE_HOME": ""}
    node.run("init", env=env)
    assert (node.files / ".config/fourwire/fourwire.conf").exists()
    assert (node.files / "data/fourwire/key.pem").exists()
    node.run("--home", "elsewhere", "init", env=env)
    assert (node.files / "elsewhere/fourwire.conf").exists()


def test_a_config_from_windows_works_and_a_mistake_names_its_line(stopped):
    node = stopped.a
    node.config.write_bytes(b"\xef\xbb\xbf[Node]\r\n  PORT=6000 \r\n[LINKS]\r\n\tETH0 =WiFi\r\n")
    card = node.json("id")
    assert card["port"] == 6000 and {end["link"] for end in card["endpoints"]} == {"wifi"}
    node.config.write_text("[node]\nname = desk\nprot = 6000\n")
    for line in ["id", "links", "init", "up --detach", "send x nas:"]:
        assert "line 3: no key 'prot'" in node.run(*line.split(), code=2).err, line


def test_cards_pair_nodes_that_are_down(stopped):
    desk, nas = stopped.a, stopped.b
    card = nas.card()
    assert shlex.quote(card) == card
    peer, = desk.json("peers")["peers"]
    assert peer["tls_sha256"] == nas.json("id")["tls_sha256"]
    assert "10.77.1.2" in desk.run("peers").out
    assert re.search(r"^eth0 +ethernet +up ", desk.run("links").out, re.M)
    assert "cut short" in desk.run("peer", "add", card[:-12], code=2).err
    assert "own" in desk.run("peer", "add", desk.card(), code=2).err

    desk.run("peer", "add", "--name", "store", f"  {card} \r\n")
    desk.run("peer", "add", card)
    assert desk.run("peers", "--names").out == "store\n"
    impostor = stopped.lab.node(nas.host, "store")
    assert "another key" in desk.run("peer", "add", impostor.card(), code=2).err
    desk.configure("[share film]\npath = /srv/film\npeers = store")
    assert "[share film]" in desk.run("peer", "remove", "store").err
    assert desk.json("peers") == {"peers": []}


def test_the_peers_of_another_users_node_are_left_alone(stopped):
    desk, card = stopped.a, stopped.b.card()
    peers = desk.home / "peers.json"
    before = peers.stat().st_ino
    run = desk.home / "run"
    if os.geteuid() == 0:
        os.chown(run, 12345, -1)
    else:
        run.rmdir()
        run.symlink_to("/usr/share")
    for line in ["add", card], ["remove", "nas"]:
        assert "belongs to another user" in desk.run("peer", *line, code=2).err
    assert peers.stat().st_ino == before


BASH = """source "$1/fourwire.bash"; compopt() { :; }
COMP_LINE=$2 COMP_POINT=${#2}; _fourwire fourwire "${2##* }"; echo "${COMPREPLY[@]}" """
ZSH = """fpath=($1); autoload _fourwire; words=("${(@s: :)2}"); CURRENT=$#words PREFIX=$words[-1]
_describe() { print -n -- ${${(P)2}%%:*} "" }; compadd() { print -n -- ${(P)@[-1]} "" }
_files() { print -n -- $PREFIX*(N) }; _fourwire; true"""


@pytest.mark.parametrize("shell, script", [("bash", BASH), ("zsh", ZSH)], ids=["bash", "zsh"])
def test_completion_knows_commands_options_and_peers(stopped, shell, script):
    node = stopped.a
    (node.files / "notes.txt").touch()
    env = {**os.environ, **node.env, "PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
    for line, offered in [
        ("pee", "peer peers"),
        ("--json peer ", "add remove"),
        ("peer remove ", "nas"),
        ("route nas ", ""),
        ("send --ov", "--overwrite"),
        ("send --limit ", ""),
        ("send x n", "nas: notes.txt"),
        ("logs gat", "gateway"),
        (f"--home {stopped.b.home} route ", "desk"),
    ]:
        argv = [need(shell), "-c", script, shell, REPOSITORY / "packaging/completion"]
        done = subprocess.run([*argv, f"fourwire {line}"], env=env, cwd=node.files, text=True,
                              capture_output=True, check=True)
        assert (done.stdout.split(), done.stderr) == (offered.split(), ""), line
