"""Makes what an earlier editable build compiled in the project look old, when the build folder is a new one.

Usage: editable.py PROJECT BUILD COMMANDS. make goes by times alone, and would keep an object for another torch.
"""

import json
import os
import sys
from pathlib import Path


def main() -> None:
    project, build, commands = map(Path, sys.argv[1:])
    if build.exists():
        return
    for file in commands.glob("*.json"):
        entry = json.loads(file.read_bytes())
        words = entry["arguments"]
        named = [after for word, after in zip(words, words[1:]) if word in ("-o", "--output-file")]
        named += [word[2:] for word in words if word.startswith("-o") and word.endswith(".o")]
        for output in named or [Path(entry["file"]).stem + ".o"]:
            path = Path(entry["directory"], output).resolve()
            if project.resolve() in path.parents and path.is_file():
                os.utime(path, (1, 1))
        file.unlink()
    build.mkdir(parents=True)


if __name__ == "__main__":
    main()
