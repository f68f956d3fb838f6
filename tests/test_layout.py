"""What import-linter cannot hold of the layout, and the public interface as editors see it."""

import ast
import inspect
import re
import subprocess
import sys

import pytest

import cdrate
from builders import REPOSITORY
from cdrate.families import FAMILIES

PACKAGE = REPOSITORY / "pipeline/cdrate"
FUNCTIONS = [name for name in dir(cdrate) if inspect.isfunction(getattr(cdrate, name))]


def sources(*folders):
    return [
        path
        for folder in folders
        for path in (PACKAGE / folder).rglob("*")
        if path.suffix in (".py", ".html")
    ]


def test_the_shared_layers_know_nothing_of_cd():
    words = re.compile(r"\bCD\b|\b[Ee]pochs?\b|\b[Ss]chedules?\b")
    shared = sources("store", "engine", "rates", "reporting")
    assert shared and [path.name for path in shared if words.search(path.read_text())] == []


def test_only_families_ask_which_family_a_model_is():
    names = {
        base.__name__
        for family in FAMILIES.values()
        for base in family.__mro__
        if "families" in base.__module__
    }
    test = re.compile(rf"isinstance\([^)]*\b({'|'.join(names | {'CustomModel'})})\b")
    asking = {path.parent.name for path in sources("") if test.search(path.read_text())}
    assert asking == {"families"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_public_functions_document_their_parameters_and_result(name):
    function = getattr(cdrate, name)
    text = inspect.getdoc(function)
    assert [
        key
        for key in inspect.signature(function).parameters
        if not re.search(rf"^ +\**{key}:", text, re.M)
    ] == []
    assert "Returns:" in text


def test_editors_see_every_public_name_at_its_real_place():
    imports = [
        node
        for node in ast.walk(ast.parse(inspect.getsource(cdrate)))
        if isinstance(node, ast.ImportFrom)
    ]
    seen = {
        alias.name: node.module.removeprefix("cdrate.")
        for node in imports
        for alias in node.names
        if node.module.startswith("cdrate.") and alias.name != "__version__"
    }
    assert seen == cdrate._HOMES and set(cdrate.__all__) <= set(seen)


def test_help_loads_no_numerical_library():
    script = "import sys, cdrate.cli.main; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "typer" in loaded and not {"numpy", "numba", "dask", "xarray", "pydantic"} & set(loaded)
