import pytest

from cdrate.store.writer import StoreWriter


@pytest.fixture
def computed(monkeypatch):
    """Call it for the number of cells committed since the last call."""
    counts, commit = [], StoreWriter.commit

    def counting(self, batches):
        counts.extend(batch.cell_count for batch in batches)
        commit(self, batches)

    monkeypatch.setattr(StoreWriter, "commit", counting)
    return lambda: sum(counts.pop() for _ in list(counts))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("cdrate.store.grid.CHUNK_CELLS", 6)
