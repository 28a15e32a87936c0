"""A project with as many files and compiles as PyTorch, and one with ten times as many."""

from common import verdict
from driver import build

COMPILES, OTHER_FILES = 1_600, 14_400


def main() -> None:
    small, large = build("small", COMPILES, OTHER_FILES), build("large", 10 * COMPILES, 10 * OTHER_FILES)
    for unit, once, tenfold in zip(("s", "MB"), small, large, strict=True):
        print(
            f"{once:.1f} {unit}, then {tenfold:.1f}: {tenfold / once:.1f}x; at most 10x {verdict(tenfold <= 10 * once)}"
        )


if __name__ == "__main__":
    main()
