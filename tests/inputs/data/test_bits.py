"""Training data from files of every format, and from a server."""

import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from cdrate import InputError
from cdrate.inputs.data.bits import DataSection
from cdrate.inputs.data.downloads import PUBLIC, Download

BITS = np.random.default_rng(0).integers(2, size=(30, 9), dtype=np.uint8)
IDX = b"\0\0\x08\x03" + np.array([30, 3, 3], ">u4").tobytes() + (255 * BITS).tobytes()
WRITERS = {
    "a.mat": lambda path: savemat(path, {"x": BITS.astype(float)}),
    "a.npz": lambda path: np.savez(path, x=BITS.reshape(30, 3, 3)),
    "a.npy": lambda path: np.save(path, 2 * BITS.astype(int) - 1),
    "a.amat": lambda path: np.savetxt(path, BITS, "%d"),
    "old-mac.amat": lambda path: np.savetxt(path, BITS, "%d", newline="\r"),
    "a.csv": lambda path: np.savetxt(
        path, BITS, "%d", ";", header=";".join("abcdefghi"), comments=""
    ),
    "pandas.csv": lambda path: pd.DataFrame(BITS).to_csv(path, index=False),
    "a-idx3-ubyte": lambda path: path.write_bytes(IDX),
}


def load(folder, **table):
    return DataSection.parse(table).load(folder)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_bits(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(load(tmp_path, path=name).train, BITS)
    if not name.endswith((".csv", ".amat")):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
        with pytest.raises(InputError, match="damaged"):
            load(tmp_path, path=name)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_may_be_gzipped(tmp_path, name):
    WRITERS[name](tmp_path / name)
    packed = tmp_path / f"{name}.gz"
    packed.write_bytes(gzip.compress((tmp_path / name).read_bytes()))
    np.testing.assert_array_equal(load(tmp_path, path=packed.name).train, BITS)
    packed.write_bytes(packed.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path, path=packed.name)


def test_named_arrays(tmp_path):
    savemat(
        tmp_path / "a.mat",
        {"train_data": BITS[:10], "val_data": BITS[10:20], "test_data": BITS[20:]},
    )
    data = load(tmp_path, path="a.mat", train=["train_data", "val_data"], test="test_data")
    assert data.train.tolist() + data.test.tolist() == BITS.tolist() and len(data.test) == 10
    with pytest.raises(InputError, match="did you mean 'train_data'"):
        load(tmp_path, path="a.mat", train="train")


def test_grey_levels_are_binarised_by_seed_and_labels_are_refused(tmp_path):
    np.save(tmp_path / "grey.npy", np.tile(np.uint8([51, 204]), (5000, 1)))
    first, again, other = (load(tmp_path, path="grey.npy", seed=seed) for seed in (0, 0, 1))
    assert first.identity() == again.identity() != other.identity()
    np.testing.assert_allclose(first.train.mean(axis=0), [0.2, 0.8], atol=0.025)
    assert load(tmp_path, path="grey.npy", binarize="threshold").train.mean(axis=0).tolist() == [
        0,
        1,
    ]
    np.save(tmp_path / "labelled.npy", np.column_stack([BITS, np.full(30, 7)]))
    with pytest.raises(InputError, match="row 1, column 10 holds 7"):
        load(tmp_path, path="labelled.npy")
    np.save(tmp_path / "images.npy", np.column_stack([np.arange(30) % 10, 255 * np.tile(BITS, 4)]))
    with pytest.raises(InputError, match="column 1 looks like class labels"):
        load(tmp_path, path="images.npy")


def test_a_large_number_among_bits_is_no_grey_level(tmp_path):
    bits = pd.DataFrame(np.tile(BITS, (8, 1)), columns=list("abcdefghi"))
    bits.assign(id=range(1, 241)).to_csv(tmp_path / "id.csv", index=False)
    with pytest.raises(InputError, match="path: column 10 counts the rows"):
        load(tmp_path, path="id.csv")
    for columns in (list("abcdefghi"), ["c", "a"]):
        np.testing.assert_array_equal(
            load(tmp_path, path="id.csv", columns=columns).train, bits[columns]
        )
    bits.loc[4, "b"] = 200
    bits.to_csv(tmp_path / "typo.csv", index=False)
    with pytest.raises(InputError, match="row 5, column 2 holds 200"):
        load(tmp_path, path="typo.csv")


def test_test_data_may_have_another_scale_and_order_of_columns(tmp_path):
    frame = pd.DataFrame(BITS, columns=list("abcdefghi"))
    frame.to_csv(tmp_path / "train.csv", index=False)
    (255 * frame.iloc[:, ::-1]).to_csv(tmp_path / "test.csv", index=False)
    data = load(tmp_path, path="train.csv", test_path="test.csv")
    np.testing.assert_array_equal([data.train, data.test], [BITS, BITS])
    frame.rename(columns={"c": "z"}).to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match=r"test_path: .* no column 'c'"):
        load(tmp_path, path="train.csv", test_path="test.csv")


def test_images_along_the_last_axis_are_refused(tmp_path):
    savemat(tmp_path / "stack.mat", {"x": BITS.T.reshape(3, 3, 30)})
    with pytest.raises(InputError, match="along the last axis"):
        load(tmp_path, path="stack.mat")


def test_a_download_is_checked_kept_and_explained_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("CDRATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "images").write_bytes(IDX)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        good = Download(
            f"http://127.0.0.1:{server.server_port}/images", hashlib.sha256(IDX).hexdigest()
        )
        monkeypatch.setitem(PUBLIC, "mnist", (good._replace(sha256="0"), good))
        with pytest.raises(InputError, match="fails its checksum"):
            load(tmp_path, name="mnist")
        monkeypatch.setitem(PUBLIC, "mnist", (good, good))
        load(tmp_path, name="mnist")
        server.shutdown()
    np.testing.assert_array_equal(load(tmp_path, name="mnist").test, BITS)
    (tmp_path / "cache/data/images").unlink()
    with pytest.raises(InputError, match=f"put it at {tmp_path}/cache/data/images"):
        load(tmp_path, name="mnist")


def test_validation_rows_are_held_out_at_random(tmp_path):
    distinct = np.unpackbits(np.arange(200, dtype=np.uint8)[:, None], axis=1)
    np.save(tmp_path / "a.npy", distinct)
    for validation in (50, 0.25):
        data = load(tmp_path, path="a.npy", validation=validation)
        train, held = (np.packbits(rows) for rows in (data.train, data.validation))
        assert sorted([*train, *held]) == list(range(200)) and len(held) == 50
        assert 70 < held.mean() < 130
    assert data.identity() != load(tmp_path, path="a.npy", validation=50, seed=1).identity()
    assert data.summary == "a.npy: took 8 columns; rows: 150 train, 50 validation"
    np.save(tmp_path / "b.npy", distinct[:3])
    own = load(tmp_path, path="a.npy", validation_path="b.npy")
    assert (len(own.train), own.validation.tolist()) == (200, distinct[:3].tolist())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"validation": 30}, "would leave none of the 30"),
        ({"validation": 0}, "out of range"),
        ({"validation": 1.5}, "not a whole number"),
        ({"validation": True}, "not a number"),
        ({"validation": "x"}, "train names the same array"),
        ({"validation": "z"}, "validation: .* no array 'z'"),
        ({"validation": 3, "validation_path": "a.npz"}, "validation_path gives these data"),
        ({"columns": [1], "exclude": [2]}, "either columns or exclude"),
    ],
)
def test_bad_choices_of_data(tmp_path, table, message):
    np.savez(tmp_path / "a.npz", x=BITS, y=BITS)
    with pytest.raises(InputError, match=message):
        load(tmp_path, path="a.npz", train="x", **table)


@pytest.mark.parametrize("name", ["a.amat", "a.csv", "a.npy"])
def test_a_label_beside_the_pixels_can_be_dropped(tmp_path, name):
    pixels = np.tile(BITS, 3)[:, :25]

    def write(labels):
        table = np.column_stack([labels, pixels])
        if name == "a.npy":
            return np.save(tmp_path / name, table)
        return np.savetxt(tmp_path / name, table, "%g", "," if name == "a.csv" else " ")

    write(np.arange(30) % 10)
    with pytest.raises(InputError, match=r"row 3, column 1 holds 2.* under `exclude`"):
        load(tmp_path, path=name)
    for choice in ({"exclude": 1}, {"columns": list(range(2, 27))}):
        data = load(tmp_path, path=name, test_path=name, **choice)
        np.testing.assert_array_equal([data.train, data.test], [pixels, pixels])
    write(np.arange(30) % 2)
    with pytest.raises(InputError, match=r"26 columns.*exclude = \[\]"):
        load(tmp_path, path=name)
    assert load(tmp_path, path=name, exclude=[]).train.shape == (30, 26)
    with pytest.raises(InputError, match="27"):
        load(tmp_path, path=name, exclude=27)
    pixels[4, 6] = 9
    write(np.arange(30) % 10)
    with pytest.raises(InputError, match="row 5, column 8 holds 9"):  # its place in the file
        load(tmp_path, path=name, exclude=1)


def test_a_column_of_text_can_be_dropped_by_name(tmp_path):
    frame = pd.DataFrame(BITS, columns=list("abcdefghi")).assign(Class="cat")
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.iloc[:, ::-1].to_csv(tmp_path / "b.csv", index=False)
    data = load(tmp_path, path="a.csv", validation_path="b.csv", exclude="class")
    np.testing.assert_array_equal([data.train, data.validation], [BITS, BITS])
