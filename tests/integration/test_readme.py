"""The README's commands, as it shows them, and the links between the manual's pages."""

import re
import shlex

from netlab.node import REPOSITORY
from trees import assert_same, make_tree

README = (REPOSITORY / "README.md").read_text()
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def test_the_commands_for_two_machines_send_mirror_and_offload(lab):
    nodes = {name: lab.blank_node(lab.host(name)) for name in ("desk", "nas")}
    desk, nas = nodes.values()
    lab.wire(desk.host, nas.host)
    for name, node in nodes.items():
        node.run("init", "--name", name)  # in place of the host's name
    places = {"/Volumes/A001": desk.files / "A001", "/Volumes/RAID": "/run/RAID",
              "/srv/backups": nas.files}
    desk.host.path("/run/RAID").mkdir()
    trees = [make_tree(desk.files / name, {"day 1/take.mov": name})
             for name in ("footage", "photos", "A001")]
    invitation = None
    for name, line in re.findall(r"^(\w+)\$ +fourwire (.*)", README, re.MULTILINE):
        words = [places.get(word, word) for word in shlex.split(line, comments=True)]
        result = nodes[name].run(*words, input=invitation if words == ["join"] else None)
        if words == ["invite"]:
            invitation = result.out
    assert_same(trees[0], nas.inbox / "footage")
    assert_same(trees[1], nas.files / "photos")
    assert (nas.files / "A001/day 1/take.mov").read_text() == "A001"
    assert "2 copies are verified" in result.out


def test_each_make_target_is_run_by_ci():
    run = (REPOSITORY / ".ci/run").read_text() + (
        REPOSITORY / "tests/install/test_install.py").read_text()
    targets = set(re.findall(r"(?:^|`|sudo )make (\w[\w-]*)", README, re.MULTILINE))
    assert {"demo", "test"} <= targets
    assert [name for name in targets if not re.search(rf'make {name}\b|"{name}"', run)] == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    broken, links = [], 0
    for page in [*PAGES, REPOSITORY / "CHANGELOG.md", *REPOSITORY.glob("docs/internals/*.md")]:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
            links += 1
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert links > len(PAGES) and broken == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in README] == []


def test_the_command_alone_says_what_to_do_next(lab):
    desk, nas = (lab.blank_node(lab.host(name)) for name in ("desk", "nas"))
    lab.wire(desk.host, nas.host)

    def advice():
        said = desk.json()
        return said["state"], said["next"][0]["command"]

    assert advice() == ("new", "fourwire invite") and not desk.home.exists()
    invitation = desk.run("invite", "--name", "nas").out
    assert advice() == ("up", "fourwire invite")
    nas.run("join", input=invitation)
    assert advice() == ("up", "fourwire send FILE nas:")
    assert "paired with nas" in desk.run().out
    desk.down()
    assert advice() == ("down", "fourwire up --detach")
