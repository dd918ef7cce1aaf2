"""Runs a node's services with Debian 13's OpenSSL, which has ML-KEM. They need no other build."""

import shlex
import shutil
from pathlib import Path

from .node import PEERS, Node
from .util import Unavailable


def newer_tree() -> Path:
    tree = PEERS / "strongswan"
    if not tree.is_dir():
        raise Unavailable("strongSwan 6 and OpenSSL 3.5 are missing: run scripts/peers strongswan")
    return tree.resolve()


def with_ml_kem(node: Node) -> Node:
    """Call it before the node is up. The command finds scripts where its services would be."""
    [loader] = newer_tree().glob("usr/lib/*/ld-linux*")
    folder = node.home.parent / "with-ml-kem"
    folder.mkdir()
    shutil.copy(node.programs / "fourwire", folder)
    for program in node.programs.glob("fourwire-*"):
        words = map(str, [loader, "--library-path", loader.parent, program])
        script = folder / program.name
        script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        script.chmod(0o755)
    node.programs = folder
    return node
