"""Which cells a run computes, and the command or call that asks for them."""

import os
from typing import NamedTuple, Self

from cdrate.engine.execute import Workers
from cdrate.foundation.errors import InputError, is_a_command
from cdrate.foundation.folders import PathLike
from cdrate.foundation.wording import command_line
from cdrate.store.attributes import Selection
from cdrate.store.shards import Shard


class Scope(NamedTuple):
    """Which cells a run computes, other than all that are missing."""

    store: PathLike | None = None  # as the user named it
    overwrite: bool = False
    retry_failed: bool = False
    shard: Shard | None = None
    keep: bool = False
    redo: object = None  # as the user gave it

    def checked(self, shard: object) -> Self:
        if self.overwrite and (self.keep or self.redo):
            raise InputError(
                "--overwrite discards every cell, so there is none to keep; give one or the other"
            )
        return self._replace(shard=None if shard is None else Shard.parse(shard))


def run_text(source: str, scope: Scope, workers: Workers, redo: Selection) -> str:
    """Return the command, or else the call, that runs a study so."""
    options = {
        "store": scope.store and os.fspath(scope.store),
        "workers": workers.count,
        "scheduler": workers.scheduler,
        "cluster": workers.cluster_file and os.fspath(workers.cluster_file),
        "cell_timeout": workers.cell_timeout,
        "shard": scope.shard and str(scope.shard),
        **{name: getattr(scope, name) or None for name in ("retry_failed", "keep", "overwrite")},
    }
    given = {name: value for name, value in options.items() if value is not None}
    if is_a_command.get():
        words = ["cdrate", "run", source]
        for name, value in given.items():
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        for name, labels in redo.items():
            words += [word for label in labels for word in ("--redo", f"{name}={label}")]
        return command_line(*words)
    arguments = ["study" if source == "Study" else repr(source)]
    arguments += ["client=client"] if workers.client else []
    arguments += [f"{name}={value!r}" for name, value in given.items()]
    chosen = {name: labels if labels[1:] else labels[0] for name, labels in redo.items()}
    arguments += [f"redo={chosen!r}"] if redo else []
    return f"cdrate.run({', '.join(arguments)})"
