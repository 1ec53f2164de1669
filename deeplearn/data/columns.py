"""Columns that have names, and matching them by name."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn.data.labels import listed
from deeplearn.data.table_values import key_of


class NamedColumns(np.ndarray):
    """A table (N, F) or one row (F,) that knows the names of its `columns`, so that a model can match them by name.

    The names follow the values through indexing, copying, pickling, arithmetic and stacking rows.

    >>> table = named(np.array([[1.0, 2.0], [3.0, 4.0]]), ["a", "b"])
    >>> (2 * table[1]).columns, table[:, ::-1].columns
    (['a', 'b'], ['b', 'a'])
    """

    columns: Sequence[str] = ()
    rows: np.ndarray  # of the whole table only: each row's number in the file

    def __getitem__(self, index: Any) -> Any:
        part = np.asarray(self)[index]
        if not (self.columns and np.ndim(part) in (1, 2) and part.size):
            return part
        # Index the columns' numbers in the same way, to see which column each value has come from.
        places = np.atleast_2d(np.broadcast_to(np.arange(len(self.columns), dtype=np.int32), self.shape)[index])
        is_table = np.array_equal(places[0], places[-1]) and len(set(places[0].tolist())) == places.shape[1]
        return named(part, [self.columns[place] for place in places[0]]) if is_table else part

    def copy(self, *args: Any, **options: Any) -> Any:
        return self._alike(np.asarray(self).copy(*args, **options))

    def astype(self, *args: Any, **options: Any) -> Any:
        return self._alike(np.asarray(self).astype(*args, **options))

    def reshape(self, *args: Any, **options: Any) -> Any:
        return self._alike(np.asarray(self).reshape(*args, **options))

    def take(self, indices: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
        part = np.asarray(self).take(indices, axis, *args, **options)
        return self._alike(part) if self.ndim == 2 and axis == 0 else part

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return named, (np.asarray(self), self.columns)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Arithmetic pairs columns by name. The result keeps the names, unless it has combined several columns."""
        outputs = options.pop("out", None)
        if outputs:
            options["out"] = tuple(map(np.asarray, outputs))
        if isinstance(options.get("where"), NamedColumns):
            options["where"] = self._aligned(options["where"])
        if ufunc.signature is not None:  # a matrix product
            return getattr(ufunc, method)(*map(np.asarray, inputs), **options)
        result = getattr(ufunc, method)(*map(self._aligned, inputs), **options)
        keeps_columns = method == "__call__" or (method == "reduce" and self.ndim == 2 and options.get("axis", 0) == 0)
        return outputs[0] if outputs else self._alike(result) if keeps_columns else result

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.concatenate, np.vstack, np.stack):
            tables, axis = list(args[0]), args[1] if len(args) > 1 else options.get("axis", 0)
            if axis == 0 and all(set(column_names(table) or ()) == set(self.columns) for table in tables):
                return self._alike(function(list(map(self._aligned, tables)), *args[1:], **options))
        if function in (np.where, np.nan_to_num, np.delete, np.copy, np.round):
            return self._alike(function(*map(self._aligned, args), **options))
        return super().__array_function__(function, types, args, options)

    def _aligned(self, other: Any) -> Any:
        """`other` without names. If it has the same columns as this table, they are first put in the same order."""
        if set(column_names(other) or ()) == set(self.columns):
            other = matched_columns(other, self.columns)
        return np.asarray(other) if isinstance(other, NamedColumns) else other

    def _alike(self, array: Any) -> Any:
        """`array` with these names, if it still has one column for each."""
        fits = isinstance(array, np.ndarray) and array.ndim in (1, 2) and array.shape[-1] == len(self.columns)
        return named(array, self.columns) if fits else array


def named(array: np.ndarray, names: Sequence[str] | None) -> np.ndarray:
    """A view of the array with these names for its columns. Without names, the array itself."""
    if not names:
        return array
    table = array.view(NamedColumns)
    table.columns = list(names)
    return table


def column_places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column is. Only among names that differ in nothing else does letter case count."""
    by_key: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        by_key.setdefault(key_of(name), []).append(place)
    places = []
    for name in wanted:
        alike = by_key.get(key_of(name), [])
        same = [place for place in alike if names[place] == name] or alike
        if not same:
            hint = checks.suggestion(name, names) if len(names) <= 20 else f"The columns are {listed(names)}."
            raise ValueError(f"There is no column {name!r}. {hint}")
        if len(same) > 1:
            raise ValueError(f"Two columns are called {name!r}. Rename one of them.")
        places.append(same[0])
    if len(set(places)) < len(places):
        raise ValueError(f"The column {names[Counter(places).most_common(1)[0][0]]!r} is asked for twice.")
    return places


def column_names(x: Any) -> list[str] | None:
    """Those of a data frame, or of `read_table`'s array or one of its rows. Other data has none."""
    return _checked_names(getattr(x, "columns", ()))


def matched_columns(x: Any, names: Sequence[str] | None) -> Any:
    """The columns of x that have these names, in this order. Without names on both sides, x as it is."""
    if not names:
        return x
    if isinstance(x, list | tuple) and x and not np.isscalar(x[0]):  # rows, or sequences, that may each have names
        return [matched_columns(item, names) for item in x]
    is_row_of_frame = hasattr(x, "iloc") and x.ndim == 1 and len(names) > 1
    given = _checked_names(x.index) if is_row_of_frame else column_names(x)
    if not given or given == list(names):
        return x
    is_headerless = given == [str(j) for j in range(len(names))] and all(map(str.isdecimal, names))
    if is_headerless and set(given) != set(names):  # the label stood among the training columns, and is absent here
        return np.asarray(x)
    places = column_places(names, given)
    if hasattr(x, "iloc"):
        return x.iloc[places] if is_row_of_frame else x.iloc[:, places]
    return x[places] if np.ndim(x) == 1 else x[:, places]


def read_columns(x: Any, names: Sequence[str] | None, training: bool) -> tuple[Any, list[str] | None]:
    """x with its columns in the order of a model's `names`, and the names that the model has from then on.

    A model that has no names takes those of the data that it is trained on.
    """
    if training and not names:
        names = column_names(x[0] if isinstance(x, list | tuple) and x else x)
    return matched_columns(x, names), list(names) if names else None


def _checked_names(labels: Any) -> list[str] | None:
    names = list(labels)
    if not (names and all(isinstance(name, str) for name in names)):
        return None
    if len(set(names)) < len(names):
        raise ValueError(f"x has two columns called {max(names, key=names.count)!r}. Rename one of them.")
    return names
