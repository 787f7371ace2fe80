"""No modules import each other in a circle, even inside a function or for type checking."""

import ast
from graphlib import CycleError, TopologicalSorter

import pytest
from support import REPOSITORY

import sweep


def source_files():
    """Each module of the package, with its file. models/ installs as sweep.models."""
    files = {}
    for folder, package in (("sweep", "sweep"), ("models", "sweep.models")):
        for path in (REPOSITORY / folder).rglob("*.py"):
            parts = path.relative_to(REPOSITORY / folder).with_suffix("").parts
            files[".".join([package, *parts]).removesuffix(".__init__")] = path
    return files


def imported_by(source, modules):
    """The `modules` that this source imports.

    Python imports `sweep` before any module in it, so that import counts only where it is used to
    reach one of the public names, such as `sweep.load`.
    """
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names} - {"sweep"}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "write imports in full"
            for alias in node.names:
                if (whole := f"{node.module}.{alias.name}") in modules:
                    names.add(whole)
                elif node.module != "sweep" or alias.name in dir(sweep):
                    names.add(node.module)
        elif isinstance(node, ast.Attribute) and node.attr in dir(sweep):
            names.add(getattr(node.value, "id", None))
    return names & set(modules)


def circle(sources):
    """Some modules that import each other in a circle, if any do."""
    graph = {name: imported_by(source, sources) for name, source in sources.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_the_package_has_no_circle():
    sources = {name: path.read_text("utf-8") for name, path in source_files().items()}
    assert "sweep.results.study" in sources and not circle(sources)


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    from sweep import a",
        "if TYPE_CHECKING:\n    from sweep.a import A",
        "import sweep\nsweep.load('runs/a')",
    ],
)
def test_a_hidden_circle_is_found(source):
    assert circle({"sweep": "import sweep.a", "sweep.a": "import sweep.b", "sweep.b": source})
