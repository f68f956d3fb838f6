"""From the bytes of a user's file to its text."""

import io

from bs4.dammit import UnicodeDammit

# Tried in order where there is no BOM. Latin-1 reads any bytes, so nothing is ever guessed.
ENCODINGS = ("utf-8", "windows-1252", "latin-1")


def decode(data: bytes) -> str:
    """The text, with every kind of line end as a newline."""
    text = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup if data else ""
    return io.StringIO(text, newline=None).read()
