"""Fails if a test was skipped that tests/expected_skips.txt does not list.

Usage: python3 tools/check_skips.py JUNIT_XML [--add]

JUNIT_XML is what `ctest --output-junit` wrote. With --add, the unlisted tests are added to the list instead.
"""

import sys
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

LIST = Path(__file__).resolve().parent.parent / "tests/expected_skips.txt"


def main() -> None:
    patterns = [line for line in LIST.read_text().splitlines() if line and not line.startswith("#")]
    tests = list(ElementTree.parse(sys.argv[1]).iter("testcase"))
    if not tests:
        sys.exit(f"{sys.argv[1]} holds no tests")
    skipped = sorted(test.attrib["name"] for test in tests if test.get("status") in ("notrun", "disabled"))
    unlisted = [name for name in skipped if not any(fnmatchcase(name, pattern) for pattern in patterns)]
    if unlisted and "--add" in sys.argv[2:]:
        LIST.write_text(LIST.read_text() + "".join(f"{name}\n" for name in unlisted))
    elif unlisted:
        sys.exit(f"These tests were skipped, and {LIST.name} does not list them:\n  " + "\n  ".join(unlisted))
    print(f"{len(skipped)} of {len(tests)} tests were skipped, all of them listed in {LIST.name}.")


if __name__ == "__main__":
    main()
