"""From a block's values to its files and back, without touching the store."""

from cdrate.foundation.arrays import Array, Mask
from cdrate.store.attributes import Header
from cdrate.store.chunks import Chunk, Stamp, place_of
from cdrate.store.format import encoding_of
from cdrate.store.grid import Block
from cdrate.store.layout import Variable
from cdrate.store.location import File


class BlockCodec:
    def __init__(self, header: Header) -> None:
        self.layout = header.layout
        self.grid = header.grid
        self.generation = header.generation
        self.envelope = header.envelope
        self.is_stamped = header.format > 1
        self.encodings = {each.name: encoding_of(header, each) for each in self.layout.stored}

    def file(
        self, variable: Variable, block: Block, values: Array, revision: int, held: Mask
    ) -> File:
        """`held` says of which cells the values are real."""
        key = self.grid.chunk_key(variable, block)
        stamp = Stamp.of(place_of(self.generation, key), revision, held)
        frame = self.encodings[variable.name].compress(values)
        return key, self.envelope.sealed(Chunk(frame, stamp))

    def opened(self, key: str, data: bytes | None) -> Chunk | None:
        """None if it is missing or corrupt, or was written for another place or generation."""
        chunk = self.envelope.unsealed(data)
        if chunk and chunk.stamp and chunk.stamp.place != place_of(self.generation, key):
            return None
        return chunk

    def values(self, variable: Variable, block: Block, chunk: Chunk | None) -> Array:
        cells = self.grid.shape(block)
        if chunk is None:
            return self.layout.blank(variable, cells)
        return self.encodings[variable.name].expand(chunk.frame)[tuple(map(slice, cells))]
