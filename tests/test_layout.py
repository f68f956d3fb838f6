"""What import-linter cannot hold of the layout, and the public interface as editors see it."""

import inspect
import re
import subprocess
import sys
from collections import Counter

import grimp
import networkx
import pytest

import cdrate
from builders import REPOSITORY
from cdrate.cd.methods import METHODS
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


def test_help_loads_no_numerical_library():
    script = "import sys, cdrate.cli.main; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "typer" in loaded and not {"numpy", "numba", "dask", "xarray", "pydantic"} & set(loaded)


def test_no_files_import_each_other_in_a_circle_even_for_types():
    graph = grimp.build_graph("cdrate", cache_dir=None)
    imports = networkx.DiGraph(
        {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    )
    assert [part for part in networkx.strongly_connected_components(imports) if len(part) > 1] == []


def test_no_class_name_is_used_twice():
    names = Counter(
        name for path in sources("") for name in re.findall(r"^class (\w+)", path.read_text(), re.M)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_no_method_is_told_by_its_name():
    names = "|".join(
        name for name in METHODS if name not in ("cd", "exact")
    )  # which mean other things too
    telling = {
        path.name for path in sources("") if re.search(rf'[=!]= "({names})"', path.read_text())
    }
    assert telling == set()


def test_reading_results_loads_no_compiler():
    script = "import sys, cdrate; cdrate.fit_rate, cdrate.report, cdrate.run; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_no_dashboard_listens_on_every_interface():
    """With an address of None, Dask still opens a port, on every interface."""
    files = [*sources(""), *(REPOSITORY / "tests").rglob("*.py")]
    assert [
        path for path in files if re.search(r"dashboard_address\W+None", path.read_text())
    ] == []
