"""Files that hold a graph, read by networkx: GraphML, GML, Pajek, and its own edge lists."""

import io
import re
from typing import Any

from cdrate.foundation.errors import InputError
from cdrate.inputs.text import decode

WITH_A_DICT = re.compile(rb"\A[^\n{]*[^\n{ ] \{(?:'[^\n]*)?\}\r?$", re.MULTILINE)  # 1 2 {}


def read_graph(name: str, content: bytes) -> Any:
    """Return the graph in a file, or None if it has none of these formats."""
    is_pajek = name.endswith((".net", ".paj")) and re.search(
        rb"(?im)^\W*\*vertices", content.replace(b"\0", b"")
    )
    if not (name.endswith((".graphml", ".gml")) or is_pajek or WITH_A_DICT.match(content)):
        return None
    import networkx

    if name.endswith(".graphml"):
        return networkx.read_graphml(io.BytesIO(content))
    text = decode(content)
    if name.endswith(".gml"):
        return networkx.parse_gml(text, label=None)  # labels may be missing, or repeat
    if is_pajek:
        return networkx.parse_pajek(_as_networkx_expects(text))
    # It would take a name with a # for a comment, and drop that edge.
    return networkx.parse_edgelist(text.splitlines(), comments=None)


def _as_networkx_expects(pajek: str) -> str:
    """Number the vertices, whose lines are optional and whose names may repeat. Drop empty sections."""
    lines = [
        line.strip() for line in pajek.splitlines() if line.strip() and not line.startswith("%")
    ]
    starts = [at for at, line in enumerate(lines) if line.startswith("*")]
    kept: list[str] = []
    ties = []
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=True):
        heading, *words = lines[start].lower().split()
        if heading == "*vertices" and not kept:  # later ones belong to partitions and vectors
            if words[1:] and words[1].isdigit():
                raise InputError("it is a network with two modes; ergm is for one kind of node")
            kept = [f"*vertices {words[0]}", *(f"{at} {at}" for at in range(1, int(words[0]) + 1))]
        elif heading.startswith(("*edges", "*arcs", "*matrix")) and stop > start + 1:
            if heading.endswith("list"):
                raise InputError(f"{heading} is not read; save it with *Edges")
            ties.append(lines[start])
            kept += lines[start:stop]
    if ties[1:]:
        raise InputError(f"it has several sections of ties ({', '.join(ties)}); keep one")
    return "\n".join(kept)
