"""The cache's place, and compiled code that is never stale, poisoned or fatal."""

import numpy as np
import platformdirs
import pytest

from cdrate.foundation import compile_cache
from cdrate.foundation.compiling import compiled
from cdrate.foundation.folders import cache_folder


def doubled(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CDRATE_CACHE", str(tmp_path))
    return tmp_path / "compiled"


def call(argument):
    """As a new process would: the result, and whether it came from the cache."""
    function = compiled(doubled)
    return function(argument), bool(function.stats.cache_hits)


def test_two_writers_keep_their_own_entries(cache):
    first, second = compiled(doubled), compiled(doubled)
    assert (first(3), second(0.25)) == (6, 0.5)
    assert [call(3), call(0.25)] == [(6, True), (0.5, True)]


def test_an_entry_that_is_cut_short_or_anothers_is_compiled_again(cache):
    call(3), call(0.25)
    one, other = cache.iterdir()
    contents = one.read_bytes()
    other.write_bytes(contents)
    one.write_bytes(contents[:-100])
    assert [call(3), call(0.25), call(3)] == [(6, False), (0.5, False), (6, True)]


def test_a_cache_that_cannot_be_written_is_no_error(cache):
    cache.write_text("a file in the folder's place")
    assert [call(np.int64(3)), call(3)] == [(6, False), (6, False)]


def test_an_edit_of_any_imported_file_changes_the_key(tmp_path, monkeypatch):
    package = tmp_path / "cdrate"
    package.mkdir()
    monkeypatch.setattr(compile_cache, "PACKAGE", package)
    (package / "caller.py").write_text("from cdrate.between import f")
    (package / "between.py").write_text("import cdrate.registers")
    keys = set()
    for width in (8, 16):
        (package / "registers.py").write_text(f"WIDTH = {width}")
        compile_cache.dependency_digest.cache_clear()
        keys.add(compile_cache.dependency_digest(package / "caller.py"))
    assert len(keys) == 2


def test_the_caches_place(tmp_path, monkeypatch):
    monkeypatch.delenv("CDRATE_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "old"))
    monkeypatch.setattr(
        platformdirs, "user_cache_path", lambda *names, **options: tmp_path / "native"
    )
    assert cache_folder() == tmp_path / "native"
    (tmp_path / "old/cdrate").mkdir(parents=True)
    assert cache_folder() == tmp_path / "old/cdrate"
    monkeypatch.setenv("CDRATE_CACHE", str(tmp_path / "chosen"))
    assert cache_folder() == tmp_path / "chosen"
