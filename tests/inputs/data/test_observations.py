"""Tables as spreadsheets, R, pandas and NumPy save them, and as Python holds them."""

import gzip

import numpy as np
import pandas as pd
import pyarrow
import pytest
import xarray
from scipy import sparse
from scipy.io import savemat

import cdrate
from cdrate.inputs.data.files import array_rows
from cdrate.inputs.data.formats import load
from cdrate.inputs.data.layouts import DataRequest, arrange
from cdrate.inputs.data.observations import read_observations
from cdrate.inputs.text import decode

ROWS = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
FRAME = pd.DataFrame(ROWS, columns=list("abc"))


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode())
        return path

    return save


def rows_of(data, **request):
    return arrange(data, DataRequest(**request), ("rows",), {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["é", "a,ü\n", "Größe;€\n1;0\n", "“naïve” \u2013 façade\n" * 50])
def test_text_in_any_usual_encoding(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


def test_valid_utf8_is_never_taken_for_anything_else(caplog):
    rng = np.random.default_rng(0)
    for length in range(300):
        text = "".join(rng.choice(list("a1,\néñßøšłжλ中€😀"), length % 12))
        assert decode(text.encode()) == text
    assert decode("\ufeffa\rb".encode("utf-16-be")) == "a\nb"
    assert not caplog.records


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
        "1,2,3\n0,1,1\n1,0,1\n1,1,0\n",
        '"a" "b" "c"\n"1" 0 1 1\n"2" 1 0 1\n"3" 1 1 0\n',
        "a, b, c\r0, 1, 1\r1, 0, 1\r1, 1, 0\r",
        "rownames,a,b,c\n1,0,1,1\n2,1,0,1\n3,1,1,0\n",
        "Q1,Q2,Q3\nDo you smoke?,Cough?,Fever?\n0,1,1\n1,0,1\n1,1,0\n",
        "n,y,y\ny,n,y\nY,Y,N\n",
        "x,y,t\nFALSE,TRUE,TRUE\nTRUE,FALSE,TRUE\nTRUE,TRUE,FALSE\n",
        "# Ward 7\n# in May\n# by day\n# raw data\n# no names\n0,1,1\n1,0,1\n1,1,0\n",
        "t,y,n\n0,1,1\n1,0,1\n1,1,0\n",
        "a,b,c\nF,T,T\nT,F,T\n1,1,0\n",
        "a,b,c\n1,2,2\n2,1,2\n2,2,1\n",
        "-1,000;1,000;1,000\n1,000;-1,000;1,000\n1,000;1,000;-1,000\n",
        "011\n101\n110\n",
    ],
)
def test_files_as_they_are_saved(saved, text):
    assert rows_of(saved(text)).table.binary().tolist() == ROWS


CONTAINERS = {
    "sparse": sparse.csr_matrix(ROWS),
    "masked": np.ma.array(ROWS),
    "nullable": FRAME.astype("boolean"),
    "categorical": FRAME.map(["no", "yes"].__getitem__).astype("category"),
    "dict": FRAME.to_dict("list"),
    "records": FRAME.to_dict("records"),
    "structured": FRAME.to_records(index=False),
    "arrow": pyarrow.table(FRAME),
    "xarray": xarray.DataArray(FRAME),
    "read back": FRAME.reset_index(names="Unnamed: 0"),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers_keep_their_meaning(name):
    table = read_observations(CONTAINERS[name])
    assert table.binary().tolist() == ROWS
    assert table.columns == (["1", "2", "3"] if name in ("sparse", "masked") else list("abc"))


def test_a_masked_value_is_missing():
    masked = np.ma.masked_array(ROWS, mask=np.eye(3) * [0, 1, 0])
    with pytest.raises(cdrate.InputError, match="row 2, column 2: the value is missing"):
        rows_of(masked)
    assert rows_of(masked, missing="drop").table.binary().tolist() == [ROWS[0], ROWS[2]]


def test_files_of_arrays(tmp_path):
    np.save(tmp_path / "data.npy", np.array(ROWS, dtype=bool))
    savemat(tmp_path / "data.mat", {"x": ROWS, "y": [[1]]})
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(FRAME.to_csv().encode("utf-16")))
    for name, sheet in (("data.npy", None), ("data.mat", "x"), ("data.csv.gz", None)):
        assert read_observations(tmp_path / name, sheet=sheet).binary().tolist() == ROWS
    with pytest.raises(cdrate.InputError, match="one of its arrays as `sheet`: x, y"):
        read_observations(tmp_path / "data.mat")
    assert array_rows(load(tmp_path / "data.npy"), None, exclude=["1"]).values.shape == (3, 2)


def test_workbooks(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        FRAME.astype(bool).to_excel(book, sheet_name="first", startrow=2, startcol=1)
        book.sheets["first"]["A1"] = "Ward 7"
        FRAME.assign(c=[1, None, 0]).to_excel(book, sheet_name="second", index=False)
    table = read_observations(path)
    assert table.binary().tolist() == ROWS and table.columns == list("abc")
    assert table.left_out == (
        "sheet 'second'",
        "title row 1",
        "the first column, of row labels",
    )
    with pytest.raises(
        cdrate.InputError, match=r"sheet 'second' of 2: row 3, column 'c': .* missing"
    ):
        read_observations(path, sheet="second").binary()
    with pytest.raises(cdrate.InputError, match="did you mean 'second'"):
        read_observations(path, sheet="secnd")


def test_columns_are_labels_in_any_case_and_numbers_only_where_there_are_none(saved):
    people = FRAME.assign(Who=list("xyz"), when=list("uvw"), where=list("rst"), why=list("opq"))
    for data in (people, saved(people.to_csv(index=False))):
        assert read_observations(data, ["A", "b", " C"]).binary().tolist() == ROWS
        table = read_observations(data, exclude=["who", "WHEN", "where", "why"])
        assert table.binary().tolist() == ROWS and "'Who'" in table.left_out[0]
    last_two = [row[1:] for row in ROWS]
    assert read_observations(pd.DataFrame(ROWS), [1, 2]).values.tolist() == last_two
    assert read_observations(np.array(ROWS), [2, 3]).values.tolist() == last_two
    twins = pd.DataFrame(ROWS, columns=["ab", "AB", "c"])
    assert read_observations(twins, "AB").values.ravel().tolist() == [1, 0, 1]
    with pytest.raises(cdrate.InputError, match="'Ab' stands twice"):
        read_observations(twins, "Ab")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n0,1\n\n1,\n", "row 4, column 'b': the value is missing.*--missing drop"),
        ("0,NA,1\n1,0,1\n", "row 1, column 2: the value is missing"),
        (",a,b,c\nann,,,1\nbob,1,0,1\ncy,0,0,1\n", "row 2, column 'a': the value is missing"),
        ("x,1,1\n1,0,1\n", "row 1, column 1: 'x' is not binary"),
        ("a,b\n" + "ja,nein\n" * 9 + "0,1\n" * 20, "row 2, column 'a': 'ja' is not binary"),
        ("a,b\n0,1\n#1,1\n", "row 3, column 'a': '#1' is not binary"),
        ("a,b\n0,1\n1,2\n", "row 3, column 'b': '2' is not binary"),
        ("a,b\n1,2\n2,9\n", "row 3, column 'b': '9' is not binary"),
        ("0,1\n1,0\n-1,1\n", "row 3, column 1: '-1' mixes two codings"),
        ("0,1\n1,0\n1,1,1\n", "row 3 has more values"),
        ("a,b\n0,1\n1,1\n", "column 'b' is constant, so no finite estimate exists"),
        ("a,b\nn,n\ny,y\nn,y\n", "no row has y in column 'a' with n in column 'b'.*--l2"),
        ("a,b\n", "no observations"),
        ("", "no observations"),
    ],
)
def test_bad_data(saved, text, message):
    with pytest.raises(cdrate.InputError, match=message):
        cdrate.estimate(saved(text))


def test_a_comma_is_a_decimal_mark_only_where_that_is_clear(saved):
    assert read_observations(saved("x;y\n1,200;0,5\n3;4\n")).values.tolist() == [[1.2, 0.5], [3, 4]]
    assert read_observations(saved("x,y\n1.200,5\n")).values.tolist() == [[1.2, 5]]
    for text in ('x,y\n"2,400",7\n950,1\n', "x\ty\n2,400\t7.5\n", "x;y\n2.400;7,5\n"):
        with pytest.raises(cdrate.InputError, match=r"row 2, column 'x': '2.400' may hold"):
            read_observations(saved(text))


def test_counts_and_missing_values(saved):
    path = saved("pattern,N\n01,5\n11,0\n10,NA\n10,2\n")
    table, counts, *_ = rows_of(path, weights="n", missing="drop")
    assert table.binary().tolist() == [[0, 1], [1, 0]] and counts.tolist() == [5, 2]
    assert table.left_out == ("1 row with missing values (row 4)",)
    shuffled = pd.Series([30, 10, 20], index=[2, 0, 1])
    assert rows_of(FRAME, weights=shuffled).counts.tolist() == [10, 20, 30]
    for weights, message in (([1, 0.5, 1], "row 2.* not a count"), ([1, 2], "2 for 3 rows")):
        with pytest.raises(cdrate.InputError, match=message):
            rows_of(FRAME, weights=weights)
    with pytest.raises(cdrate.InputError, match="'maybe' is not binary"):
        cdrate.estimate(saved("a,b\n0,1\n1,maybe\n1,0\n"), missing="drop")
