"""The one way to validate settings: a Section declares a table's keys, their types and their defaults."""

import contextlib
import difflib
import functools
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from cdrate.foundation.errors import InputError
from cdrate.inputs.settings.values import as_table, choose, show_key, suggestion

MISSPELLING_SIMILARITY = 0.75
S = TypeVar("S", bound="Section")
# A user's table of keys and values, before it is validated.
Tables = dict[str, Any]
Problem = tuple[str, str]  # a key, and what is wrong with it
MOST_LISTED = 20


class SettingError(InputError):
    """A problem with one key, and any further ones. `under` and `from_source` add the rest of an address."""

    def __init__(self, key: str, problem: str, *further: Problem) -> None:
        self.problems = list(dict.fromkeys([(key, problem), *further]))
        lines = [": ".join(filter(None, each)) for each in self.problems]
        listed = "".join(f"\n- {line}" for line in lines[:MOST_LISTED])
        super().__init__(f"there are {len(lines)} mistakes:{listed}" if lines[1:] else lines[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return SettingError, (*self.problems[0], *self.problems[1:])


@contextlib.contextmanager
def reworded(change: Callable[[str, str], Problem]) -> Iterator[None]:
    """Change the key and the text of each problem found inside."""
    try:
        yield
    except InputError as error:
        problems = error.problems if isinstance(error, SettingError) else [("", str(error))]
        first, *further = itertools.starmap(change, problems)
        raise SettingError(*first, *further) from None


def under(key: str) -> contextlib.AbstractContextManager[None]:
    """Prefix the key of any problem found inside."""
    return reworded(lambda rest, problem: (".".join(filter(None, (key, rest))), problem))


def together(*readers: Callable[[], Any]) -> list[Any]:
    """Return what each reads, or raise the problems of all of them."""
    results, problems = [], []
    for read in readers:
        try:
            results.append(read())
        except SettingError as error:
            problems += error.problems
    if problems:
        raise SettingError(*problems[0], *problems[1:])
    return results


@contextlib.contextmanager
def from_source(source: str) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise InputError(f"{source}: {error}") from None


def check_keys(table: Mapping[Any, Any], allowed: Iterable[str]) -> None:
    allowed = list(allowed)
    unknown = [key for key in table if key not in allowed]
    problems = [(show_key(key), f"unknown key; {suggestion(key, allowed)}") for key in unknown]
    if problems:
        raise SettingError(*problems[0], *problems[1:])


def _misspelling(key: str, others: Iterable[object]) -> str:
    near = difflib.get_close_matches(key, list(map(str, others)), 1, MISSPELLING_SIMILARITY)
    return "".join(near)


def take(table: Tables, key: str, example: str) -> Any:
    """Remove and return a required key, from a table whose other keys depend on it."""
    if key in table:
        return table.pop(key)
    if near := _misspelling(key, table):
        raise SettingError(show_key(near), f"unknown key; did you mean '{key}'?")
    raise SettingError(key, f"missing; add {example}")


class Section(BaseModel):
    """An immutable table of settings. A required field's first example is shown when it is missing."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True
    )
    # Keys that released stores spell out even at their defaults. Never add one: see `significant`.
    always_stated: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def parse(cls, table: object) -> Self:
        values = as_table(table)
        known = {key: value for key, value in values.items() if key in cls.model_fields}

        def validated() -> Section:
            with cls._problems(unknown=values.keys() - known):
                return cls.model_validate(known)

        return together(lambda: check_keys(values, cls.model_fields), validated)[1]

    @classmethod
    def of_arguments(cls, **arguments: object) -> Self:
        """The same for the arguments of a public function."""
        return cls.parse(arguments)

    @classmethod
    def parse_value(cls, key: str, value: object) -> Any:
        """One value of one field."""
        with cls._problems():
            return _validator(cls, key).validate_python(value)

    @classmethod
    @contextlib.contextmanager
    def _problems(cls, unknown: Iterable[object] = ()) -> Iterator[None]:
        """Put pydantic's errors into our words. A key that is misspelt is not also said to be missing."""

        def report(error: Mapping[str, Any]) -> None:
            key = ".".join(part for part in error["loc"] if isinstance(part, str))
            if error["type"] != "missing":
                cause = error.get("ctx", {}).get("error")
                with under(key):
                    raise (
                        cause if isinstance(cause, InputError) else InputError(error["msg"].lower())
                    )
            if not _misspelling(key, unknown):
                examples = cls.model_fields[key].examples or ["this key"]
                raise SettingError(key, f"missing; add {examples[0]}")

        try:
            yield
        except ValidationError as errors:
            together(*(functools.partial(report, error) for error in errors.errors()))

    def significant(self) -> Tables:
        """The settings as stores and random streams know them.

        A key at its default is left out, so that a release which adds one changes no older study.
        """
        stated = self.model_dump(mode="json", include=set(self.always_stated))
        values = self.model_dump(mode="json", exclude_defaults=True) | stated
        return {key: values[key] for key in type(self).model_fields if key in values}

    def __getstate__(self) -> dict[Any, Any]:
        # Cached tables can be large, and are cheaper to rebuild than to send.
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return {**super().__getstate__(), "__dict__": fields}


class Options(Section):
    """A section whose every key is None unless it is given. A key that is given as None is left out."""

    @classmethod
    def parse(cls, table: object) -> Self:
        if isinstance(table, Mapping):
            table = {key: value for key, value in table.items() if value is not None}
        return super().parse(table)

    @property
    def given(self) -> Tables:
        """The options that are set, as a study stores them."""
        return {name: value for name, value in self if value is not None}


class Tagged(Section):
    """A section that a study names by its kind, with a table if it has parameters."""

    kind: ClassVar[str]

    def identity(self) -> str | Tables:
        """Return it as stores and random streams know it."""
        parameters = self.significant()
        return {"kind": self.kind, **parameters} if parameters else self.kind

    @property
    def label(self) -> str:
        """Its name, where the study gives it none."""
        parameters = ", ".join(
            f"{key}={json.dumps(value)}" for key, value in self.significant().items()
        )
        return f"{self.kind}({parameters})" if parameters else self.kind


@functools.cache
def _validator(section: type[Section], key: str) -> TypeAdapter[Any]:
    return TypeAdapter(section.model_fields[key].rebuild_annotation())


def parse_tagged(given: object, tag: str, classes: Mapping[str, type[S]], example: str) -> S:
    """Read a table whose key `tag` names the Section that reads its other keys, or that name alone."""
    entries = {tag: given} if isinstance(given, str) else as_table(given)
    name = take(entries, tag, example)
    with under(tag):
        chosen = choose(name, classes)
    return chosen.parse(entries)


def table_in(tables: Tables, name: str, required: bool = True) -> Tables:
    if required and name not in tables:
        raise SettingError(name, f"missing; add a [{name}] table")
    with under(name):
        return as_table(tables.get(name, {}))


def section_in(tables: Tables, name: str, section: type[S], required: bool = True) -> S:
    entries = table_in(tables, name, required)
    with under(name):
        return section.parse(entries)
