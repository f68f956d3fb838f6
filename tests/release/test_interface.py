"""The released interface. It may gain names and optional arguments, and may lose nothing.

That of 3c417b1 is written out here, and that of 6f2031c in fixtures/6f2031c/interface.json.
"""

import inspect
import json
import operator
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import cdrate
from builders import REPOSITORY
from cdrate.cli.main import app

SIGNATURES = {
    "Family": "sites, values, phi, *, carrier=None, names=None, vectorized=False",
    "Machine.log_likelihood": "self, data, *, particles=None, temperatures=None, seed=0",
    "Machine.log_partition": "self, *, particles=None, temperatures=None, seed=0",
    "Machine.sample": "self, count, *, sweeps=1000, seed=0",
    "Study": "*misplaced, **keys",
    "Study.from_file": "path",
    "Study.to_dict": "self",
    "adagrad_solver": "eta, iterations, damping=0.0001",
    "compare_rates": "dataset, of=None, *, across='m', statistic=None",
    "estimate": (
        "data, model='fvbm', *, m=1, kernel='gibbs-sweep', steps=None, errors='sandwich', "
        "resamples=100, seed=0, columns=None, header=None"
    ),
    "exceedance": "dataset, of='delta', *, gamma=None, K=None",
    "fit_rate": "data, of=None, *, statistic=None, along=None, bound=None, level=0.95",
    "gradient_solver": "eta, iterations",
    "load_machine": "store, cell=None, **labels",
    "open": "store",
    "plan": "study, store=None",
    "plot_compensated": "data, of=None, *, ax=None, statistic='median'",
    "plot_exceedance": "dataset, of='delta', *, ax=None, gamma=None, K=None",
    "plot_rate": "data, of=None, *, ax=None, statistic=None, along=None, bound=None",
    "plot_trajectories": "dataset, *, ax=None",
    "proof_slack": "dataset",
    "rate_curve": "data, of=None, *, statistic=None, along=None",
    "replay": "store, cell, study=None, *, trajectory=False",
    "report": "store, out=None, *, statistic=None",
    "run": (
        "study, store=None, client=None, *, workers=None, scheduler=None, cluster=None, "
        "overwrite=False, retry_failed=False, progress=True, dashboard=True"
    ),
    "spd": "grad_g, grad_h, start, *, mu, steps, inner, loops=1, hessian=None, seed=0, callback=None",
    "split_error": "dataset",
    "status": "store",
    "theory": "study",
}
BASES = {
    "CdrateError": [Exception],
    "CdrateWarning": [UserWarning],
    "DamagedStoreError": [cdrate.CdrateError],
    "InputError": [cdrate.CdrateError, ValueError],
    "RunError": [cdrate.CdrateError],
}
# Each command's arguments in order, then its flags with their defaults.
COMMANDS = {
    "init": (["path"], {}),
    "theory": (["study"], {"--json": False}),
    "plan": (["study"], {"--store": None, "--json": False}),
    "run": (["study"], {
        "--store": None, "--workers": None, "--scheduler": None, "--cluster": None,
        "--retry-failed": False, "--overwrite": False, "--dashboard": True, "--no-dashboard": True,
        "--quiet": False,
    }),
    "status": (["store"], {"--json": False}),
    "fit": (["store"], {
        "--of": None, "--statistic": None, "--table": None, "--format": None, "--out": None,
        "--json": False,
    }),
    "plot": (["store"], {"--out": None, "--of": None, "--statistic": None, "--format": None}),
    "report": (["store"], {"--out": None, "--statistic": None}),
    "export": (["store"], {"--out": None, "--format": None, "--variable": None}),
    "replay": (["store", "cell"], {"--study": None, "--trajectory": None}),
    "estimate": (["data"], {
        "--family": "fvbm", "--rows": None, "--cols": None, "--periodic": False, "--q": None,
        "--term": None, "--rho": None, "--column": None, "--header": None, "--no-header": None,
        "--m": 1, "--kernel": "gibbs-sweep", "--steps": None, "--errors": "sandwich",
        "--resamples": 100, "--seed": 0, "--json": False,
    }),
}  # fmt: skip


SECOND = json.loads((REPOSITORY / "tests/fixtures/6f2031c/interface.json").read_text())


@pytest.mark.parametrize(
    ("name", "signature"), [*SIGNATURES.items(), *SECOND["signatures"].items()]
)
def test_every_released_call_still_binds(name, signature):
    released = inspect.signature(eval(f"lambda {signature}: None")).parameters
    current = inspect.signature(operator.attrgetter(name)(cdrate)).parameters
    for position, (key, old) in enumerate(released.items()):
        # These two now come from [fit] first, and are as released for a study that has none.
        follows_fit = (name, key) in {("fit_rate", "level"), ("plot_compensated", "statistic")}
        default = None if follows_fit else old.default
        assert (current[key].kind, current[key].default) == (old.kind, default)
        if old.kind == old.POSITIONAL_OR_KEYWORD:
            assert list(current).index(key) == position
    for key in current.keys() - released.keys():
        new = current[key]
        assert new.kind == new.VAR_KEYWORD or new.default is not new.empty


def test_released_names_and_their_bases():
    names = {name.partition(".")[0] for name in [*SIGNATURES, *BASES, *SECOND["signatures"]]}
    names.remove("RBM")  # which needs an extra
    assert names - {"open"} <= set(cdrate.__all__) and "open" not in cdrate.__all__
    assert names | {"__version__"} <= set(dir(cdrate))
    for name, bases in BASES.items():
        assert all(issubclass(getattr(cdrate, name), base) for base in bases)
    for name, properties in SECOND["properties"].items():
        assert all(hasattr(getattr(cdrate, name), each) for each in properties)


@pytest.mark.parametrize(("name", "released"), [*COMMANDS.items(), *SECOND["commands"].items()])
def test_every_released_command_keeps_its_arguments_and_flags(name, released):
    arguments, flags = released
    parameters = typer.main.get_command(app).commands[name].params
    options = [each for each in parameters if each.opts[0].startswith("-")]
    defaults = {flag: each.default for each in options for flag in each.opts + each.secondary_opts}
    assert [each.name for each in parameters if each not in options] == arguments
    assert flags.items() <= defaults.items()
    assert not any(each.required for each in options)


def test_the_script_and_the_module_print_the_version():
    script = Path(sys.executable).with_name("cdrate")
    for command in ([script], [sys.executable, "-m", "cdrate"]):
        printed = subprocess.check_output([*command, "--version"], text=True)
        assert printed == f"cdrate {cdrate.__version__}\n"
