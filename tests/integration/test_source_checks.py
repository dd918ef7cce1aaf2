"""The checks of `make lint` find each kind of breach, in small trees made for the purpose."""

import shutil
import subprocess

import pytest

from netlab.node import REPOSITORY


def check(script, tree, files):
    (tree / "scripts").mkdir()
    shutil.copy(REPOSITORY / "scripts/layers.txt", tree / "scripts")
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    done = subprocess.run([REPOSITORY / "scripts" / script], cwd=tree, capture_output=True,
                          text=True)
    assert done.returncode == bool(done.stderr) and "Traceback" not in done.stderr
    return done.stderr


def includes(source, header):
    return {source: f'#include "{header}"\n', header: ""}


@pytest.mark.parametrize("files, complaint", [
    (includes("services/router/a.c", "lib/base/b.h"), ""),
    (includes("lib/os/linux/a.c", "lib/os/a.h"), ""),
    (includes("lib/base/a.c", "lib/os/b.h"), "lib/base/a.c:1: lib/base may not include"),
    ({"lib/base/a.c": "#  include <lib/os/b.h>", "lib/os/b.h": ""}, "may not include"),
    (includes("services/router/a.c", "services/gateway/b.h"), "may not include"),
    (includes("services/transfer/sender/a.c", "services/transfer/receiver/b.h"), "may not include"),
    (includes("cli/a.c", "lib/os/linux/b.h"), "may not include"),
    (includes("lib/os/a.c", "lib/os/linux/b.h"), "may not include"),
    ({"lib/base/a.c": '#include "../os/b.h"', "lib/os/b.h": ""}, "from the top"),
    ({"services/new/a.c": ""}, "not in scripts/layers.txt"),
    ({**includes("ui/a.c", "ui/b.h"), **includes("ui/b.c", "ui/c.h"),
      **includes("ui/c.c", "ui/a.h")}, "a cycle of files"),
    ({**includes("lib/os/linux/a.c", "lib/os/b.h"), **includes("lib/os/linux/b.c", "lib/os/a.h")},
     "a cycle of files"),
    ({"scripts/layers.txt": "ui: cli\ncli: ui\n"}, "a cycle of folders"),
])
def test_the_layer_check(tmp_path, files, complaint):
    said = check("check-layers", tmp_path, files)
    assert complaint in said and bool(said) == bool(complaint)


@pytest.mark.parametrize("code", [
    "socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);", "status.st_mtim.tv_sec;", "htobe64(1);",
    "send(fd, bytes,\n size, MSG_DONTWAIT);", "#include <linux/fs.h>", "#define _GNU_SOURCE",
    'open("/proc/self/exe", 0);'])
def test_the_portability_check_finds_a_linux_name_only_in_code_outside_the_back_end(tmp_path, code):
    said = check("check-portable", tmp_path, {
        "lib/os/linux/a.c": code, "cli/comment.c": f"/* {code} */", "cli/code.c": f"/*\n*/\n{code}",
        "cli/text.c": 'puts("environ"); recv(fd, bytes, size, MSG_DONTWAIT);'})
    assert said.startswith("cli/code.c:3: ") and said.count("\n") == 1
