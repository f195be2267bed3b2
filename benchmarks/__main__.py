"""`python -m benchmarks [SECTION ...]` prints each section as a Markdown table."""

import argparse
import importlib
import os

# A child process inherits its parent's peak memory, so `scale` runs while that is small.
SECTIONS = (
    "scale",
    "first_call",
    "research",
    "generated",
    "fields",
    "planning",
    "textbook",
    "cliffs",
    "learning",
    "tabulation",
    "stepping",
    "other_calls",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    chosen = parser.parse_args().sections or SECTIONS
    for unknown in set(chosen).difference(SECTIONS):
        parser.error(f"there is no section {unknown!r}")
    # Only `first_call` measures compilation. Child processes inherit the variable.
    os.environ["GRIDWORLDS_JIT"] = "always"
    for section in sorted(chosen, key=SECTIONS.index):
        module = importlib.import_module(f"benchmarks.{section}")
        print(f"\n## {section}\n\n| {' | '.join(module.COLUMNS)} |")
        print("| --- " * len(module.COLUMNS) + "|")
        for row in module.generate_rows():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
