"""Reading TOML as editors really save it."""

import re
import tomllib
from pathlib import Path
from typing import Any

from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import as_input
from cdrate.inputs.text import decode

MAX_FILE_BYTES = 4 * 2**20
LONGEST_MESSAGE = 200
LONGEST_LINE = 80


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with as_input(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path}: cannot read it ({cause}); name a TOML file, or write one with `cdrate init`"
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: the file is past the limit of {MAX_FILE_BYTES // 2**20} MiB; shorten it"
        )
    text = decode(data)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {_explain(error, text)}") from None


def _explain(error: Exception, text: str) -> str:
    message = " ".join(str(error).split())[:LONGEST_MESSAGE]
    if isinstance(error, RecursionError):
        message = "values are nested too deeply"
    at = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(at[1]) - 1].strip() if at else ""
    if re.search("overwrite|twice|[Dd]uplicate", message):
        fix = "this key is a duplicate: give it once"
    elif re.search("[\u201c\u201d\u2018\u2019]", line):
        fix = 'use straight quotes (")'
    elif re.search(r'"[^"]*\\', line):
        fix = "a backslash within double quotes starts an escape, so write a path with / or in single quotes"
    elif re.search("[\u00a0\u2212\u2013]", line):
        fix = "retype its spaces and minus signs as plain ones"
    else:
        fix = "write key = value, with text in quotes and numbers like 0.5 or 1e3"
    place = f" in {line[:LONGEST_LINE]!r}" if line else ""
    return f"not valid TOML: {message}{place}; {fix}"
