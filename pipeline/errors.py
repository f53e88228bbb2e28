"""What a pipeline raises."""


class ChainError(ValueError):
    """The stages cannot work in the order or the form they were given."""


class StageError(RuntimeError):
    """A stage raised while running. The original exception is the ``__cause__``."""

    def __init__(self, stage: str, cause: BaseException) -> None:
        super().__init__(stage, cause)
        self.stage = stage
        self.__cause__ = cause

    def __str__(self) -> str:
        return f"{self.stage} failed: {type(self.args[1]).__name__}: {self.args[1]}"


class SourceError(Exception):
    """One source could not be read. Any others carry on."""

    def __init__(self, source: str, reason: str) -> None:
        super().__init__(source, reason)
        self.source = source
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


class DamagedSourceError(SourceError):
    """Part of a source was lost. What survived has been delivered."""
