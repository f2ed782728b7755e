"""Which tests run when.

An unmarked test runs in `make test`. One marked `long` runs in `make test-long`, and always in CI.
Those marked `statistical` also run in `make test-long`, but take too long for every run of CI. It
leaves them out while the files that they depend on are exactly those with which they last passed.
`tiers.json` holds a checksum of these files.

    python tests/tiers.py record    note that every test has passed with today's files
    python tests/tiers.py changed   print the markers to run, as pytest's -m takes them
"""

import hashlib
import json
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RECORD = Path("tests", "tiers.json")
SOURCE = ["inference/**/*.py", "ppl_models/**/*.py", "examples/**/*.py"]
SOURCE += ["ppl_models/**/*.jsonl", "ppl_models/data/stop_lists/*.txt"]
# For each group, the patterns of the files that it tests, and of those among them that it does not.
TESTED = {
    "statistical": (
        [*SOURCE, "tests/exact/*.json"],
        ["ppl_models/cli/*.py", "ppl_models/data/*.py", "ppl_models/display/*.py"],
    ),
}


def quick_only(cases, *quick, otherwise="long"):
    """The cases of a parametrized test, of which all but the quick ones get a slower marker."""
    cases, slow = list(cases), getattr(pytest.mark, otherwise)
    assert all(case in cases for case in quick), "a quick case is not among the cases"
    rows = [case if isinstance(case, tuple) else (case,) for case in cases]
    return [
        pytest.param(*row, marks=() if case in quick else slow)
        for case, row in zip(cases, rows, strict=True)
    ]


def checksum(group, root):
    """Of the files that a group tests, its own test files, and the helpers of all tests."""
    wanted, unwanted = ({p for x in patterns for p in root.glob(x)} for patterns in TESTED[group])
    marked = rf'(mark\.|otherwise="){group}'
    for path in root.glob("tests/**/*.py"):
        if not path.name.startswith("test_") or re.search(marked, path.read_text("utf-8")):
            wanted.add(path)
    digest = hashlib.sha256()
    for path in sorted(wanted - unwanted):
        digest.update(f"{path.relative_to(root).as_posix()}\n{path.read_text('utf-8')}".encode())
    return digest.hexdigest()


def record(root=ROOT):
    checksums = {group: checksum(group, root) for group in TESTED}
    (root / RECORD).write_text(json.dumps(checksums, indent=1) + "\n")


def changed(root=ROOT):
    """The marker expression for every test but those of the groups that have not changed."""
    passed = json.loads((root / RECORD).read_text()) if (root / RECORD).exists() else {}
    unchanged = [group for group in TESTED if passed.get(group) == checksum(group, root)]
    return " and ".join(f"not {group}" for group in unchanged)


if __name__ == "__main__":
    if sys.argv[1:] == ["record"]:
        record()
    elif sys.argv[1:] == ["changed"]:
        print(changed())
    else:
        sys.exit(__doc__)
