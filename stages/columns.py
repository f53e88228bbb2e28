"""Results held column by column, one row for each thing found."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = TypeVar("Array")
Row = TypeVar("Row")


class Column(Generic[Array]):
    """A built-in column as an attribute. ``stage`` is what gives it."""

    def __init__(self, stage: str, *shape: int, dtype: type = np.float32) -> None:
        self._stage = stage
        self._empty: NDArray[Any] = np.empty((0, *shape), dtype)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, table: "Columns[Any] | None", owner: type) -> Array:
        if table is None:  # Looked up on the class, as help() does.
            return self  # type: ignore[return-value]
        try:
            return table.columns[self._name]  # type: ignore[return-value]
        except KeyError:
            if not table:
                return self._empty  # type: ignore[return-value]
            message = f"these {table.noun} have no {self._name}: add {self._stage}() to the chain"
            raise AttributeError(message) from None

    def __set__(self, table: "Columns[Any]", values: Array) -> None:
        table[self._name] = values  # type: ignore[assignment]


class Columns(ABC, Generic[Row]):
    """Index by a number for a row, by a slice or mask for fewer rows, by name for a column."""

    __slots__ = ("columns",)

    columns: dict[str, NDArray[Any]]
    noun: ClassVar[str]
    built_in: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        cls.built_in |= {name for name, value in vars(cls).items() if isinstance(value, Column)}

    @abstractmethod
    def _row(self, index: int) -> Row: ...

    @abstractmethod
    def _with(self, columns: dict[str, NDArray[Any]]) -> Self:
        """The same kind of results, with other rows."""

    def _values(self, index: int) -> dict[str, Any]:
        return {
            name: column.item(index) if column.ndim == 1 else column[index]
            for name, column in self.columns.items()
        }

    def __len__(self) -> int:
        return len(self.columns["boxes"])

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, range(len(self)))

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: slice | list[int] | NDArray[Any]) -> Self: ...
    def __getitem__(self, key: Any) -> NDArray[Any] | Row | Self:
        if isinstance(key, str):
            return self.columns[key]
        if isinstance(key, int | np.integer):
            return self._row(int(key))
        return self._with({name: column[key] for name, column in self.columns.items()})

    def __setitem__(self, name: str, values: ArrayLike | Sequence[Any]) -> None:
        column = np.asarray(values)
        if column.shape[:1] != (len(self),):
            raise ValueError(
                f"{name} needs one value for each of {len(self)} {self.noun}, "
                f"not shape {column.shape}"
            )
        self.columns[name] = column

    @property
    def extra(self) -> dict[str, NDArray[Any]]:
        """The user's own columns."""
        return {name: column for name, column in self.columns.items() if name not in self.built_in}

    @property
    def nbytes(self) -> int:
        return sum([column.nbytes for column in self.columns.values()])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)}: {', '.join(self.columns)})"
