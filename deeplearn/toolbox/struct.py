"""MATLAB's struct, with named fields only: a mistyped name, or a field that is not filled yet, is a clear error."""

import textwrap
from collections.abc import Callable, Collection
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from deeplearn import checks, ops

S = TypeVar("S", bound="Struct")
Convert = Callable[[Any], Any]

_ARRAYS = (np.ndarray, np.generic)
_SETTINGS = (str, int, type(None), np.dtype)


class Field(NamedTuple):
    about: str
    check: Callable[[str, Any], Any] | None = None  # checks a value that a user assigns, and returns what to store
    filled_by: str = ""
    is_result: bool = False  # true of activations and gradients, which go stale when the weights change


def result(filled_by: str, about: str) -> Field:
    """A field for activations or gradients, which the function `filled_by` computes."""
    return Field(about, None, filled_by, is_result=True)


class Struct:
    """Named values. Only in a working copy, which is what a pass gets, does assigning a new name add a field."""

    NAME: ClassVar[str]
    FIELDS: ClassVar[dict[str, Field]]
    PARTS: ClassVar[dict[str, type["Struct"]]] = {}  # the fields that hold a struct, or a list of them

    _working: np.dtype | None = None  # the float type of a working copy
    _added: dict[str, Field] = {}  # noqa: RUF012 (replaced, never changed)

    def __init__(self, **values: Any) -> None:
        for name, value in values.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        field = None if name.startswith("_") else self.fields().get(name)
        if field is None:
            raise AttributeError(f"{self.title()} has no field {name!r}. {checks.suggestion(name, self.fields())}")
        if not field.filled_by:
            raise AttributeError(f"{self.title()} has no {name}.", name=name)
        raise AttributeError(
            f"{self.title()} has no {name} at present: {field.filled_by} fills it in the network that it returns"
            + (", and a change of weights clears it." if field.is_result else "."),
            name=name,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            pass
        elif self._working is not None:
            if name not in self.FIELDS and name not in self._added:
                self.add_field(name, result("your own pass", "your own"))
            if name == "L" and np.isscalar(value):  # the training loop takes the loss as an array
                value = np.asarray(value, self._working)
            if isinstance(value, (np.ndarray, np.floating)) and value.dtype.kind == "f":
                value = value.astype(self._working, copy=False)
        elif (field := self.fields().get(name)) is None:
            raise AttributeError(f"{self.title()} has no field {name!r}. {checks.suggestion(name, self.fields())}")
        elif field.check:
            value = field.check(name, value)
        vars(self)[name] = value

    def __repr__(self) -> str:
        fields, lines = self.fields(), [self.title()]
        width = max(map(len, self.values()), default=0)
        for name, value in self.values().items():
            if isinstance(value, Struct):
                lines.append(textwrap.indent(f"{name}: {value!r}", "  "))
            elif name in self.PARTS:
                lines += [textwrap.indent(f"{name}[{i}]: {part!r}", "  ") for i, part in enumerate(value)]
            elif value is not None:
                lines.append(f"  {name:<{width}}  {_brief(value):<18}  {fields[name].about}".rstrip())
        return "\n".join(lines)

    def title(self) -> str:
        return self.NAME

    def fields(self) -> dict[str, Field]:
        return self.FIELDS | self._added

    def add_field(self, name: str, field: Field) -> None:
        self._added = self._added | {name: field}

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in vars(self)]:
            raise ValueError(f"{self.title()} has no {missing[0]}. Assign it, or set the network up again.")

    def values(self) -> dict[str, Any]:
        """The fields that are filled."""
        return {name: vars(self)[name] for name in self.fields() if name in vars(self)}

    def mapped(self: S, convert: Convert | None, *, results: bool = True, working: np.dtype | None = None) -> S:
        """A new struct that holds convert(array) in place of each array, at any depth. None keeps the arrays."""
        new = object.__new__(type(self))
        values = vars(new)
        values.update(vars(self), _working=working)
        if not results:
            new.clear_results()
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                values[name] = convert(value) if convert else value
            elif not isinstance(value, _SETTINGS):
                values[name] = _mapped(value, convert, results, working)
        return new

    def copy(self: S) -> S:
        return self.mapped(np.copy)

    def without_results(self: S) -> S:
        """A struct that shares this one's weights, and has no activations or gradients."""
        return self.mapped(None, results=False, working=self._working)

    def has_results(self) -> bool:
        return bool(self._results())

    def clear_results(self) -> None:
        for name in self._results():
            delattr(self, name)

    def drop_results(self, names: Collection[str]) -> None:
        """Clear only these results, here and in the parts."""
        for name in set(names).intersection(self._results()):
            delattr(self, name)
        for name in self.PARTS.keys() & vars(self).keys():
            _each(getattr(self, name), lambda part: part.drop_results(names))

    def _results(self) -> list[str]:
        """The names of the activations and gradients that are filled."""
        fields = self.FIELDS | self._added
        return [name for name in vars(self) if name in fields and fields[name].is_result]

    def description(self) -> dict[str, Any]:
        """The settings and weights as plain values, which is what `dl.save` stores."""
        tree = self.without_results().values()
        for name in self.PARTS.keys() & tree.keys():
            tree[name] = _each(tree[name], lambda part: part.description())
        return tree

    @classmethod
    def from_description(cls: type[S], tree: dict[str, Any]) -> S:
        values = {name: value for name, value in tree.items() if name != "kind"}
        for name in cls.PARTS.keys() & values.keys():
            values[name] = _each(values[name], cls.PARTS[name].from_description)
        return cls(**values)


def _mapped(value: Any, convert: Convert | None, results: bool, working: np.dtype | None) -> Any:
    if isinstance(value, _ARRAYS):
        return convert(value) if convert else value
    if isinstance(value, Struct):
        return value.mapped(convert, results=results, working=working)
    if isinstance(value, list):
        return [_mapped(item, convert, results, working) for item in value]
    return convert(value) if convert and ops.on_gpu(value) else value


def _each(value: Any, convert: Callable[[Any], Any]) -> Any:
    return [convert(item) for item in value] if isinstance(value, list) else convert(value)


def _brief(value: Any) -> str:
    if isinstance(value, list) and len(value) > 8:
        return f"[{_brief(value[0])}, ..., {_brief(value[-1])}]"
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    if getattr(value, "ndim", 0):
        return str(value.shape)
    if isinstance(value, float):
        return f"{value:.6g}"
    return getattr(value, "__name__", None) or (repr(value) if isinstance(value, str) else str(value))
