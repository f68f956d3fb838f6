"""CD on users' own observations, and the files that they come in."""

import json

import numpy as np
import pandas as pd
import pytest

import cdrate
from builders import EXACT
from cdrate.families import Fvbm, GaussianMean, Ising
from cdrate.families.sampling import Sampler
from cdrate.foundation.streams import stream
from cdrate.inputs.observations import read_observations

FOUR = EXACT["fvbm4_one_dataset"]
STATES = np.repeat(Fvbm(p=4).table.states, FOUR["counts"], axis=0)
ROWS = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "0,1,1\n1,0,1\n1,1,0",
        "\ufeffa,b,c\r\n0,1,1\r\n\r\n1,0,1\r\n,,\r\n1,1,0\r\n",
        "Survey of 2024, wave 2\n\na;b;c\n0,0;1,0;1,0\n1,0;0,0;1,0\n1,0;1,0;0,0\n",
        "Survey,,\nExported,2024,\na,b,c\n0,1,1\n1,0,1\n1,1,0\n",
        "A title\n-1\t+1\t1\n1\t\u22121\t1\n1\t1\t-1\n",
        'sep=|\n"a"|"b"|"c"|\nFALSE|TRUE|true|\nyes|no|Yes|\nTrue|TRUE|false|\n',
        "# a b c\n0.0e+00  1.0e+00 1.0e+00\n 1 0 1\n1 1 0\n",
        ",a,b,c\n0,0,1,1\n1,1,0,1\n2,1,1,0\n",
        ",0,1,2\n0,0,1,1\n1,1,0,1\n2,1,1,0\n",
        '"a" "b" "c"\n"1" 0 1 1\n"2" 1 0 1\n"3" 1 1 0\n',
        "a, b, c\r0, 1, 1\r1, 0, 1\r1, 1, 0\r",
    ],
)
def test_files_as_they_are_saved(tmp_path, text):
    (path := tmp_path / "data.csv").write_bytes(text.encode())
    assert read_observations(path).binary().tolist() == ROWS


def test_arrays_frames_and_chosen_columns(tmp_path):
    np.save(tmp_path / "data.npy", np.array(ROWS, dtype=bool))
    frame = pd.DataFrame(ROWS, columns=list("abc")).assign(who=list("xyz"), when=list("uvw"))
    frame.to_csv(tmp_path / "data.tsv", sep="\t", index=False, encoding="utf-16")
    assert read_observations(tmp_path / "data.npy").binary().tolist() == ROWS
    for data in (frame, tmp_path / "data.tsv"):
        assert read_observations(data, columns=list("abc")).binary().tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n0,1\n\n1,\n", "row 4, column 'b': the value is missing"),
        ("0,NA,1\n1,0,1\n", "row 1, column 2: the value is missing"),
        ("x,1,1\n1,0,1\n", "row 1, column 1: 'x' is not binary"),
        ("a,b\n0,1\n1,2\n", "row 3, column 'b': '2' is not binary"),
        ("0,1\n1,0\n-1,1\n", "row 3, column 1: '-1' mixes two codings"),
        ("0,1\n1,0\n1,1,1\n", "row 3 has more values"),
        ("a,b\n0,1\n1,1\n", "column 'b' is constant, so no finite estimate exists"),
        ("a,b\n0,0\n1,1\n0,1\n", "no row has 1 in column 'a' with 0 in column 'b'"),
        ("", "no observations"),
    ],
)
def test_bad_data(tmp_path, text, message):
    (path := tmp_path / "data.csv").write_text(text)
    with pytest.raises(cdrate.InputError, match=message):
        cdrate.estimate(path)


def test_the_estimate_reaches_the_reference_limit_beside_the_mle(cli, tmp_path):
    pd.DataFrame(STATES, columns=list("abcd")).to_csv(tmp_path / "data.csv", index=False)
    table = pd.DataFrame(
        json.loads(cli("estimate", "data.csv", "--kernel", "metropolis", "--json").stdout)[
            "parameters"
        ]
    )
    assert list(table["parameter"][:2]) == ["a", "a:b"]
    np.testing.assert_allclose(table["mle"], FOUR["mle"], atol=1e-6)
    np.testing.assert_allclose(
        table["estimate"], FOUR["limit_by_kernel_and_m"]["metropolis"]["1"], atol=0.03
    )
    assert "350 observations" in cli("estimate", "data.csv").stdout


def test_sandwich_and_bootstrap_errors_agree():
    sandwich, bootstrap = (
        cdrate.estimate(STATES, errors=errors) for errors in ("sandwich", "bootstrap")
    )
    np.testing.assert_allclose(bootstrap["se"], sandwich["se"], rtol=0.3)


def test_simulated_errors_past_enumeration_agree_with_exact_ones(monkeypatch):
    states = (
        Sampler.choose(Ising(rows=3, cols=3), np.array([0.1, 0.3])).draw(3000, stream()).expanded()
    )
    lattice = {"family": "ising", "rows": 3, "cols": 3}
    exact = cdrate.estimate(states, lattice)
    monkeypatch.setattr("cdrate.families.discrete.MAX_STATES", 4)
    simulated = cdrate.estimate(states, lattice)
    np.testing.assert_allclose(simulated[["estimate", "se"]], exact[["estimate", "se"]], rtol=0.08)
    assert simulated["mle"].isna().all() and "too many states" in simulated.attrs["notes"][0]


def test_the_gaussian_estimate_is_the_sample_mean():
    states = GaussianMean().sample(np.array([3.0, -1.0]), 400, stream())
    np.testing.assert_allclose(
        cdrate.estimate(states, "gaussian")["estimate"], states.mean(axis=0), atol=0.01
    )
