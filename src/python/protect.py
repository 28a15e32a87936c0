"""Keeps a build's Python code from changing the user's environment, on a host that allows no read-only mount.

wheelkiln appends a call of `protect`.
"""

import errno
import os
import sys

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# The audit events that change a folder's entries, each with the positions of those paths.
ENTRIES = {
    "os.link": (1,),
    "os.mkdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.rmdir": (0,),
    "os.symlink": (1,),
    "shutil.rmtree": (0,),
}


def protect(folders: "list[str]") -> None:
    starts = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders if os.access(folder, os.W_OK))

    def refuse(path: str) -> None:
        if os.path.join(path, "").startswith(starts):
            raise OSError(errno.EROFS, "Read-only file system", path)

    def audit(event: str, arguments: "tuple[object, ...]") -> None:
        writes = event == "open" and isinstance(arguments[2], int) and arguments[2] & WRITING
        for position in (0,) if writes or event in ("os.chmod", "os.truncate") else ENTRIES.get(event, ()):
            path = arguments[position]
            if isinstance(path, (str, bytes, os.PathLike)):
                folder, name = os.path.split(os.fsdecode(path))
                # Removing a link leaves its target alone.
                if event in ENTRIES:
                    refuse(os.path.join(os.path.realpath(folder), name))
                else:
                    refuse(os.path.realpath(os.path.join(folder, name)))

    if starts:
        sys.addaudithook(audit)
