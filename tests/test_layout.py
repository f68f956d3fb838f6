"""What import-linter cannot hold of the layout, and the public interface as editors see it."""

import inspect
import re
import subprocess
import sys

import grimp
import networkx
import pytest

import cdrate

FUNCTIONS = [name for name in dir(cdrate) if inspect.isfunction(getattr(cdrate, name))]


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


def test_reading_results_loads_no_compiler():
    script = "import sys, cdrate; cdrate.fit_rate, cdrate.report, cdrate.run; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
