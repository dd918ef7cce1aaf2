"""What must hold of a destination, whatever has happened to the job."""

import hashlib
import os
import re
import stat

from cards import MAY_ERASE

TEMPORARY = re.compile(r"\.fourwire-[0-9a-f]{32}\.part")
MOVING = "fourwire-moving-"
HISTORY = "ascmhl"


def _describe(entry, stamped):
    if entry.is_symlink():
        return "link", os.readlink(entry)
    # Through one descriptor, as a job may still be replacing it.
    with open(entry, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        content = status.st_size, hashlib.sha1(file.read()).hexdigest()
    return content + ((stat.filemode(status.st_mode), status.st_mtime_ns) if stamped else ())


def named(root, stamped=True, prefix=""):
    """Maps each file and link that has its final name to its content, and its mode and time."""
    found = {}
    for entry in list(os.scandir(root)) if os.path.isdir(root) else ():
        if not entry.is_dir(follow_symlinks=False):
            if not TEMPORARY.fullmatch(entry.name):
                found[prefix + entry.name] = _describe(entry, stamped)
        elif entry.name != HISTORY:
            found.update(named(entry.path, stamped, f"{prefix}{entry.name}/"))
    return found


def contents(*listings):
    """Without names, modes and times."""
    return {version[:2] for listing in listings for version in listing.values()}


def check_named(found, source, before, mirror=False):
    """Each name holds the source's version or the one that was there before.

    A mirror may take a name away, and may leave a file that it was moving under a name of its own.
    """
    for path in sorted({*found, *before}):
        if path not in found:
            assert mirror, f"{path} was there before the job, and is gone"
        elif not (mirror and path.startswith(MOVING) and found[path] in before.values()):
            assert found[path] in (source.get(path), before.get(path)), \
                f"{path} is wrong under its final name: {found[path]}, not {source.get(path)}"


def check_kept(versions, found, trash):
    """`versions` maps each content that has had a name to that name."""
    lost = sorted(versions[content] for content in versions.keys() - contents(found, trash))
    assert not lost, f"versions are lost, and are not in the trash: {lost}"


def check_complete(found, source):
    missing = [path for path in source if found.get(path) != source[path]]
    assert not missing, f"the job said done, but these did not arrive: {missing}"


def check_synced(unsynced):
    at_risk = [str(path) for path in unsynced if not TEMPORARY.fullmatch(path.name)]
    assert not at_risk, f"a power cut now would damage {at_risk}"


def check_verdict(verdict, code, card, copies, histories):
    """`copies` and `histories` have, for each destination, its files and those that it lists."""
    assert (MAY_ERASE in verdict) == (code == 0), f"exit code {code} with the verdict: {verdict}"
    files = {path for path, version in card.items() if version[0] != "link"}
    for copy, listed in zip(copies, histories) if code == 0 else ():
        wrong = [path for path in card if copy.get(path) != card[path]]
        assert not wrong, f"it said that the card may be erased, but a copy lacks {wrong}"
        assert files <= listed, \
            f"it said that the card may be erased, but a history lacks {files - listed}"
