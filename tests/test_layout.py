"""The package's files, and the tests that mirror them."""

from collections import Counter
from pathlib import Path

import skdensity_trees

PACKAGE = Path(skdensity_trees.__file__).parent


def test_no_two_modules_share_a_name():
    names = Counter(path.stem.strip("_") for path in PACKAGE.rglob("*.py"))
    assert [name for name, count in names.items() if count > 1] == ["init"]


def test_each_package_has_a_folder_of_tests():
    packages = {path.parent.name.strip("_") for path in PACKAGE.glob("*/__init__.py")}
    assert packages == {path.parent.name for path in Path(__file__).parent.glob("*/test_*.py")}
