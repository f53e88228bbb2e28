"""How the command line speaks: one line for each problem, on stderr."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import click

FAILED = 1
USAGE = 2
INTERRUPTED = 130
CLOSED_PIPE = 141
#: Errors repeat what was typed, and any part of a URL may be a secret, even if it is mistyped.
URL = re.compile(r"(\b\w{2,}:/+(?=\w)|(?=\b\w+:[^\s/]\S*@)|:\d+/|\?(?=\w+=))\S+")


def say(message: object) -> None:
    """One line, clear of any progress bar. Control characters in file names stay text."""
    from tqdm import tqdm

    tqdm.write(f"facereel: {_as_text(message)}", file=sys.stderr)


def _as_text(value: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(value))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def show_json(records: Iterable[object]) -> None:
    from facereel.stages.output.records import to_json

    sys.stdout.buffer.writelines(map(to_json, records))
    sys.stdout.buffer.flush()


def show_table(rows: Iterable[Sequence[object]], headings: Sequence[str] = ()) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False, show_header=bool(headings))
    for row in rows:
        table.add_row(*map(_as_text, row))
    for column in table.columns:
        column.overflow = "fold"
    console = Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 1000)
    with console.capture() as captured:
        console.print(table)
    click.echo(re.sub(r" +$", "", captured.get(), flags=re.MULTILINE), nl=False)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class OneLineErrors(click.Group):
    """Turns what a command raises into one line and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        from facereel.pipeline import SourceError, StageError

        logger, handler = logging.getLogger("facereel"), _Messages()
        logger.addHandler(handler)
        warnings.filterwarnings("ignore", module="PIL")  # A photo that matters gets our own line.
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError):
            raise
        except KeyboardInterrupt:
            status = INTERRUPTED
        except click.UsageError as error:
            say(URL.sub(r"\1...", error.format_message()))
            status = USAGE
        except (SourceError, RuntimeError, OSError, ValueError) as error:
            cause = error.__cause__ if isinstance(error, StageError) else error
            if isinstance(cause, BrokenPipeError):
                # Or Python would complain when it flushes stdout at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                status = CLOSED_PIPE
            else:
                from facereel.weights import MissingModelError

                # A missing model's message gives its maker's address.
                say(
                    error if isinstance(error, MissingModelError) else URL.sub(r"\1...", str(error))
                )
                status = USAGE if isinstance(error, ValueError) else FAILED
        finally:
            logger.removeHandler(handler)
        raise click.exceptions.Exit(status)
