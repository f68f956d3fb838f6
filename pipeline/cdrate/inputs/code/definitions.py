"""What a piece of compiled code says, without its comments, its layout or its place in a file."""

import __future__

import ast
import dis
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
IDLE_FIELDS = ("annotation", "returns", "type_comment", "kind", "ctx")
OUTER_FIELDS = ("name", "decorator_list")  # a decorator is hashed with the object that it returns
LOADS_A_NAME = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
LOADS_AN_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
PADDING = ("EXTENDED_ARG", "NOP")


class Import(NamedTuple):
    module: str
    level: int  # the dots before it
    names: tuple[str, ...]  # after `from module import`


def meaning(code: CodeType) -> str:
    """Text that changes when the code does.

    It comes from the source, which outlasts a version of Python. A file may have been edited since
    it was imported, so only source that compiles to this very code counts. Else it is the bytecode.
    """
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename))
    flags = code.co_flags & __future__.annotations.compiler_flag
    bytecode = _bytecode(code)
    node = _definitions(source, flags).get((code.co_name, bytecode))
    if node is None:
        return f"Python {sys.version_info[:2]}: {bytecode}"
    return _syntax(node, without=OUTER_FIELDS)


def global_names(code: CodeType) -> Iterator[tuple[str, ...]]:
    """Each use of a global name, with the attributes that follow it: ("np", "linalg", "norm")."""
    for block in _blocks(code):
        chain: list[str] = []
        for step in _steps(block):
            if chain and step.opname in LOADS_AN_ATTRIBUTE:
                chain.append(step.argval)
                continue
            if chain:
                yield tuple(chain)
            chain = [step.argval] if step.opname in LOADS_A_NAME else []


def texts(code: CodeType) -> Iterator[str]:
    """The text constants that a function uses. Its docstring is none of them."""
    for block in _blocks(code):
        for step in _steps(block):
            constant = step.argval if step.opcode in dis.hasconst else None
            items = constant if isinstance(constant, tuple | frozenset) else [constant]
            yield from (item for item in items if isinstance(item, str))


def imports(code: CodeType) -> Iterator[Import]:
    """The import statements within a function."""
    for block in _blocks(code):
        steps = _steps(block)
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield Import(step.argval, level.argval, names.argval or ())


def _blocks(code: CodeType) -> Iterator[CodeType]:
    """It, and the functions, classes and comprehensions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in PADDING]


def _bytecode(code: CodeType) -> str:
    arguments = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    steps = [
        (step.opname, _constant(code.co_consts[step.arg or 0]))
        if step.opcode in dis.hasconst
        else (step.opname, step.argval, step.argrepr)
        for step in _steps(code)
    ]
    return repr((arguments, code.co_varnames, code.co_flags, code.co_exceptiontable, steps))


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return _bytecode(value)
    if isinstance(value, frozenset):  # its order changes from process to process
        return sorted(map(repr, value))
    return repr(value)


@functools.lru_cache(maxsize=32)
def _definitions(source: str, flags: int) -> dict[tuple[str, str], Definition]:
    """The functions in some source, by their names and bytecode."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            # A notebook compiles each statement alone, which can give other bytecode.
            alone = [ast.Module([statement], []) for statement in tree.body]
            modules = [
                compile(each, "", "exec", flags, dont_inherit=True) for each in (tree, *alone)
            ]
    except (SyntaxError, ValueError):
        return {}
    nodes: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            nodes.setdefault(_place(node), []).append(node)
    found = {}
    for code in (block for module in modules for block in _blocks(module)):
        there = nodes.get((code.co_name, code.co_firstlineno), [])
        if len(there) == 1:  # lambdas may share a line
            found[code.co_name, _bytecode(code)] = there[0]
    return found


def _place(node: Definition) -> tuple[str, int]:
    if isinstance(node, ast.Lambda):
        return "<lambda>", node.lineno
    return node.name, min(each.lineno for each in (node, *node.decorator_list))


def _syntax(node: object, without: tuple[str, ...] = ()) -> str:
    """Empty fields are left out, as each version of Python adds some."""
    if isinstance(node, list):
        return f"[{', '.join(_syntax(each) for each in node if not _is_docstring(each))}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [
        f"{name}={_syntax(value)}"
        for name, value in ast.iter_fields(node)
        if name not in (*IDLE_FIELDS, *without) and value is not None and value != []
    ]
    return f"{type(node).__name__}({', '.join(fields)})"


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
