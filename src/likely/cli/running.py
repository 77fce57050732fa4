"""What happens around every command: streams, warnings, errors and exit codes."""

from __future__ import annotations

import io
import os
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import click

from likely.cli.wording import for_the_shell
from likely.errors import FitWarning, LikelyError, NoMaximum

NO_MAXIMUM, BAD_INPUT = 1, 2
# As a shell reports a program that SIGINT or SIGPIPE has ended.
INTERRUPTED, PIPE_CLOSED = 130, 141

# The key, in a context's `meta`, of the positions of the rows that --where kept.
KEPT = "kept"

Function = TypeVar("Function", bound=Callable[..., Any])


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["typed"] = shlex.join(["likely", *args])
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings(action="always", category=FitWarning):
                warnings.showwarning = _Warner()
                return super().invoke(ctx)
        except LikelyError as error:
            _fail(ctx, str(error), NO_MAXIMUM if isinstance(error, NoMaximum) else BAD_INPUT)
        except click.UsageError as error:
            if "extra argument" not in error.message:
                raise
            hint = "Put a formula, or a family with arguments, in single quotes: 'y ~ x'"
            raise click.UsageError(f"{error.message}. {hint}", error.ctx) from None
        except MemoryError:
            _fail(ctx, "There is not enough memory for this. A Parquet file is fitted a part at a time.")
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # Python flushes once more as it ends, and would complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except OSError as error:
            _fail(ctx, str(error))


class _Warner:
    """Shows each warning once, as a plain line, although several fits of one table may raise it."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, message: Warning | str, *_: object, **__: object) -> None:
        if (text := str(message)) not in self._seen:
            self._seen.add(text)
            say(f"Warning: {_worded(text)}")


def _worded(message: str) -> str:
    context = click.get_current_context(silent=True)
    renumbered = context is not None and KEPT in context.meta and re.search(r"\brow \d", message)
    return for_the_shell(message) + " (Rows are counted among those that --where keeps.)" * bool(renumbered)


def say(text: str) -> None:
    """A line on standard error."""
    from likely.display import visible

    click.echo(visible(text), err=True)


def _fail(ctx: click.Context, message: str, code: int = BAD_INPUT) -> NoReturn:
    say(f"Error: {_worded(message)}")
    ctx.exit(code)


def typed_command() -> str:
    return click.get_current_context().meta["typed"]


def together(*options: Callable[[Any], object]) -> Callable[[Function], Function]:
    """Several options as one decorator, which lists them in this order."""

    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def taken(options: dict[str, object], names: Sequence[str]) -> dict[str, Any]:
    """Those of these options that were given."""
    return {name: options[name] for name in names if options.get(name) not in (None, (), [], {})}
