"""scripts/packages on other systems, whose package managers are imitated."""

import os
import re
import subprocess

import pytest

from netlab.node import REPOSITORY

MANAGERS = {"fedora": "dnf", "arch": "pacman", "alpine": "apk", "homebrew": "brew"}


def packages(*args, **environment):
    return subprocess.run([REPOSITORY / "scripts/packages", *args], capture_output=True, text=True,
                          env={**os.environ, **environment})


@pytest.mark.parametrize("system", MANAGERS)
def test_each_system_has_names_for_the_build_and_says_they_are_untried(system):
    done = packages("--names", system, "build", "unit")
    assert done.returncode == 0 and "(Debian)" not in done.stdout
    assert "zeromq" in done.stdout and ("seccomp" in done.stdout) == (system != "homebrew")
    assert f"never been tried on {system}" in done.stderr


def test_the_formula_has_the_libraries_of_the_build():
    formula = (REPOSITORY / "packaging/homebrew/fourwire.rb").read_text()
    assert set(re.findall(r'depends_on "([^"]+)"', formula)) == set(
        packages("--names", "homebrew", "build").stdout.split())


def test_debians_names_are_tried_and_a_wrong_system_is_refused():
    assert packages("--names", "debian", "build").stderr == ""
    assert packages("--names", "plan9", "build").returncode == 2


@pytest.mark.parametrize("system, wanted", [
    ("fedora", "inih-devel"), ("arch", "libinih"), ("alpine", "inih-dev"), ("homebrew", "inih")])
def test_only_what_is_missing_is_installed(tmp_path, system, wanted):
    for library in ("curl/lib/pkgconfig/libcurl.pc", "openssl@3/lib/pkgconfig/openssl.pc"):
        (tmp_path / "opt" / library).parent.mkdir(parents=True)
        (tmp_path / "opt" / library).touch()
    scripts = {
        "pkg-config": f'[ "$2" != inih ] || [ -e {tmp_path}/asked ]',
        "sudo": 'exec "$@"',
        MANAGERS[system]: f'[ "$1" = --prefix ] && echo {tmp_path} || echo "$@" >{tmp_path}/asked'}
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    done = packages("build", FOURWIRE_SYSTEM=system, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert done.returncode == 0, done.stderr
    asked = (tmp_path / "asked").read_text().split()
    assert [word for word in asked[1:] if word[0] != "-"] == [wanted]
