"""A package that only comes along with another may vanish in that one's next release, so each import is declared."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = [each for extra in PYPROJECT["project"]["optional-dependencies"].values() for each in extra]
RUNTIME = PYPROJECT["project"]["dependencies"] + EXTRAS
DEVELOPMENT = [*PYPROJECT["dependency-groups"]["dev"], "atheris"]  # The fuzzers are run `--with atheris`.
# `compression` is in the standard library from Python 3.14, where `backports.zstd` is not installed.
KNOWN = {*sys.stdlib_module_names, "compression", "crosswire", "tests", "benchmarks", "fuzz"}
DISTRIBUTIONS = packages_distributions() | {"backports": ["backports.zstd"]}


def normalized(requirement):
    return re.sub(r"[._]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("folders", "requirements"),
    [(("addon", "protocol", "translation"), RUNTIME), (("tests", "benchmarks", "fuzz"), RUNTIME + DEVELOPMENT)],
    ids=["product", "development"],
)
def test_every_imported_package_is_declared(folders, requirements):
    declared = set(map(normalized, requirements))
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py") if "node_modules" not in path.parts]
    importers = {module: path for path in paths for module in imports(path) if module not in KNOWN}
    assert importers
    undeclared = {
        module: str(path.relative_to(ROOT))
        for module, path in importers.items()
        if declared.isdisjoint(map(normalized, DISTRIBUTIONS.get(module, [module])))
    }
    assert undeclared == {}
