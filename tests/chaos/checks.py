"""What must hold of a destination, whatever has happened to the job."""

import hashlib
import os
import re
import stat

TEMPORARY = re.compile(r"\.fourwire-[0-9a-f]{32}\.part")


def _describe(path, stamped):
    if os.path.islink(path):
        return "link", os.readlink(path)
    # Through one descriptor, as a job may still be replacing it.
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        content = status.st_size, hashlib.sha1(file.read()).hexdigest()
    return content + ((stat.filemode(status.st_mode), status.st_mtime_ns) if stamped else ())


def named(root, stamped=True):
    """Maps each file and link that has its final name to its content, and its mode and time."""
    return {os.path.relpath(path, root): _describe(path, stamped)
            for folder, _, names in os.walk(root) for name in names
            if not TEMPORARY.fullmatch(name) for path in [os.path.join(folder, name)]}


def check_named(found, source, before):
    """Each name holds the source's version or the one that was there before."""
    for path in sorted({*found, *before}):
        assert path in found, f"{path} was there before the job, and is gone"
        assert found[path] in (source.get(path), before.get(path)), \
            f"{path} is wrong under its final name: {found[path]}, not {source.get(path)}"


def check_complete(found, source):
    missing = [path for path in source if found.get(path) != source[path]]
    assert not missing, f"the job said done, but these did not arrive: {missing}"
