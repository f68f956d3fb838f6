"""A researcher's day in a real Jupyter kernel."""

import textwrap

import pytest
from jupyter_client.manager import KernelManager

FUNCTION = """
def error(rng, n, method):
    x = rng.normal(size=n)
    if method == "mean":
        centre = x.mean()
    elif method == "median":
        centre = {median}
    else:
        print("trimming", n)
        centre = np.sort(x)[1:-1].mean() + 0 / (n - 40)
    return {{"error": abs(centre){more}}}
"""


@pytest.fixture
def cell(tmp_path):
    """Runs a cell, and returns what it showed."""
    manager = KernelManager(kernel_name="python3", ip="127.0.0.1")
    manager.start_kernel(cwd=str(tmp_path), extra_arguments=["--HistoryManager.enabled=False"])
    client = manager.client()
    client.start_channels()

    def run(code, fails=False):
        shown = []

        def note(message):
            content = message["content"]
            shown.extend([content.get("text", ""), *content.get("traceback", ())])

        reply = client.execute_interactive(textwrap.dedent(code), output_hook=note, timeout=120)
        assert (reply["content"]["status"] == "error") == fails, "".join(shown)
        return "".join(shown)

    try:
        client.wait_for_ready(60)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_daily_loop(cell):
    def define(median="np.median(x)", more=""):
        cell(FUNCTION.format(median=median, more=more))

    def run(options="", fails=False):
        study = "study = cdrate.Study(experiment='function', function=error, grid=grid)"
        return cell(f"{study}\nds = cdrate.run(study{options})", fails)

    cell("import cdrate, numpy as np\ngrid = dict(n=[10, 40], method=['mean', 'median'], seeds=20)")
    define(median="np.median(x[:5])")
    assert "80 cells to compute" in run()

    define()
    refusal = run(fails=True)
    assert refusal.endswith("cdrate.run(study, redo={'method': 'median'})")
    assert refusal.startswith("StaleError: ") and "--" not in refusal and "\n" not in refusal
    assert "40 cells to compute" in run(", redo={'method': 'median'}")

    cell("grid['method'] += ['trimmed']")
    shown = run()
    assert "40 cells to compute" in shown and "20 cells failed: `cdrate.status`" in shown

    define(more=", 'spread': x.std()")
    assert run(fails=True).endswith("cdrate.run(study, retry_failed=True, keep=True)")
    assert "NaN for the new spread" in run(", keep=True")

    cell("grid['seeds'] = 25")
    assert "30 cells to compute" in run()

    debugged = cell(
        "cdrate.replay('results/study.zarr', dict(n=40, method='trimmed', seed=3), study, debug=True)",
        fails=True,
    )
    assert "trimming 40" in debugged and "ZeroDivisionError" in debugged and "centre" in debugged

    cell(
        FUNCTION.format(median="np.median(x)", more=", 'spread': x.std()").replace(
            " + 0 / (n - 40)", ""
        )
    )
    assert "25 cells to compute" in run(", keep=True, retry_failed=True")
    cell("assert ds.error.equals(cdrate.run(study, 'fresh.zarr').error)")
