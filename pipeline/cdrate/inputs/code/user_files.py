"""Importing a user's files on a worker, for the settings that they make, such as a library's precision.

The function itself travels as a pickle, with the values that were hashed.
"""

import ast
import contextlib
import os
import sys
import types
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from cdrate.inputs.code.pickling import IMPORTS, is_library, is_users

DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.AnnAssign)

is_importing = ContextVar("is_importing", default=False)


class UserFile(NamedTuple):
    module: str
    path: str
    statements: list[ast.stmt]

    def run(self) -> None:
        """A statement that fails is passed over: it may read data that only the driver has."""
        module = types.ModuleType(self.module)
        module.__file__ = self.path
        sys.modules.setdefault(self.module, module)
        for statement in self.statements:
            with contextlib.suppress(Exception, SystemExit):
                exec(compile(ast.Module([statement], []), self.path, "exec"), vars(module))


@dataclass(frozen=True)
class UserFiles:
    files: list[UserFile]  # each after those that it imports
    search_path: list[str]  # the driver's sys.path

    @classmethod
    def of(cls, namespaces: Iterable[dict[str, Any]]) -> Self:
        """Take the modules with these globals. A script that is still running cannot be imported."""
        files = {}
        for namespace in namespaces:
            name, path = namespace.get("__name__", ""), namespace.get("__file__", "")
            is_running = name == "__main__" or getattr(
                namespace.get("__spec__"), "_initializing", False
            )
            if is_users(types.SimpleNamespace(__file__=path)) and not is_running:
                with contextlib.suppress(OSError, SyntaxError):
                    files[path] = UserFile(name, path, ast.parse(Path(path).read_bytes()).body)
        return cls(list(files.values()), [os.path.abspath(entry) for entry in sys.path])

    def if_they_make_settings(self) -> Self:
        """Leave out files that only define names, as an import may be slow."""
        statements = (statement for file in self.files for statement in file.statements)
        return replace(self, files=[]) if all(map(_only_defines, statements)) else self

    def run(self) -> None:
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        token = is_importing.set(True)
        for_imports = Path(self.files[-1].path).parent if self.files else None
        with importing_afresh(for_imports):
            for file in self.files:
                file.run()
        is_importing.reset(token)


def _only_defines(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets):
            return all(isinstance(each, ast.Name | ast.Tuple) for each in targets)
        case ast.Expr(ast.Constant()) | ast.If(ast.Compare(ast.Name("__name__"))):
            return True
    return isinstance(statement, DEFINITIONS)


@contextlib.contextmanager
def importing_afresh(folder: Path | None) -> Iterator[None]:
    """Modules of the user's that load inside are forgotten, so that the next study sees any edit."""
    added = [] if folder is None else [str(folder.absolute())]
    with IMPORTS:
        before = set(sys.modules)
        sys.path[:0] = added
        try:
            yield
        finally:
            for name in [name for name in set(sys.modules) - before if not is_library(name)]:
                del sys.modules[name]
            for entry in added:
                sys.path.remove(entry)
