"""A step of a pipeline, and the plain functions that can stand in for one."""

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Generic, TypeAlias, TypeVar, Union

from facereel.pipeline.errors import ChainError
from facereel.pipeline.markers import Marker

T = TypeVar("T")
StageLike: TypeAlias = Union["Stage[T]", Callable[[T], T | None], Iterable["StageLike[T]"]]


class Stage(Generic[T]):
    """Subclass this and override ``process``; everything else is optional."""

    #: What earlier stages must give, each with the advice shown when none does.
    needs: Mapping[str, str] = MappingProxyType({})
    gives: frozenset[str] = frozenset()
    #: What it can do without, but which is of no use to it if a later stage gives it.
    follows: frozenset[str] = frozenset()
    #: The most items in one call. A call takes what is waiting and never waits for more.
    batch_size: int = 1
    #: Threads calling ``process`` at once. More than one needs ``stateless``.
    workers: int = 1
    #: A promise to change items only in place and to ignore markers. Batches can then span
    #: the markers between sources.
    stateless: bool = False
    #: What really does the work, for the timing report.
    engine: str = ""

    @property
    def name(self) -> str:
        return type(self).__name__

    def open(self) -> None:
        """Prepare for a run. Every stage is opened before any source is read."""

    def process(self, items: list[T]) -> Iterable[T | Marker] | None:
        """Return what goes downstream, or None to pass on the items given."""
        return None

    def on_marker(self, marker: Marker) -> Iterable[T | Marker]:
        """Return what goes downstream in the marker's place, the marker included."""
        return (marker,)

    def flush(self) -> Iterable[T | Marker]:
        """Return whatever is still held back when the input ends, as after an error upstream.

        In the ordinary course, release a source's items before its ``SourceEnded`` marker.
        """
        return ()

    def close(self) -> None:
        """Release what ``open`` took, however the run ended."""

    def __or__(self, other: StageLike[T]) -> "Stages[T]":
        return Stages([self]) | other

    def __repr__(self) -> str:
        return self.name


class Stages(list[Stage[T]]):
    """Stages joined by ``|`` that have no source yet."""

    def __or__(self, other: StageLike[T]) -> "Stages[T]":
        return Stages([*self, *as_stages(other)])


class Apply(Stage[T]):
    """Calls a function on each item in order. Returning None keeps the item."""

    def __init__(self, function: Callable[[T], Any]) -> None:
        self.function = function

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    def process(self, items: list[T]) -> Iterable[T]:
        for item in items:
            result = self.function(item)
            if result is not None and not isinstance(result, type(item)):
                raise TypeError(
                    f"expected a {type(item).__name__} or None back, not {type(result).__name__}; "
                    "to drop items, wrap the function in Filter()"
                )
            yield item if result is None else result


class Filter(Apply[T]):
    """Drops the items for which a function returns something false."""

    @property
    def name(self) -> str:
        return f"Filter({super().name})"

    def process(self, items: list[T]) -> Iterable[T]:
        return filter(self.function, items)


def as_stages(step: StageLike[T]) -> list[Stage[T]]:
    if isinstance(step, Stage):
        return [step]
    if isinstance(step, type):
        raise ChainError(f"{step.__name__} is a class: write {step.__name__}()")
    if callable(step):
        return [Apply(step)]
    if isinstance(step, list | tuple):
        return [stage for part in step for stage in as_stages(part)]
    raise ChainError(f"expected a stage or a function, not {type(step).__name__}")
