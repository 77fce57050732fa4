"""What a command prints and writes."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from likely import LikelyError
from likely.cli.inputs import path_of
from likely.cli.running import NO_MAXIMUM, say, taken, typed_command
from likely.cli.wording import for_the_shell

_FILES = ("save", "report", "table", "output")


class Shown:
    """A result, with the options that its `summary`, `to_dict` and `to_frame` are to get."""

    def __init__(self, result: Any, **options: float) -> None:
        self.result, self.options = result, options

    def text(self) -> str:
        summary = self.result.summary(**self.options)
        advice = {
            part: list(map(for_the_shell, getattr(summary.document, part))) for part in ("doubts", "notes")
        }
        text = str(replace(summary, document=replace(summary.document, **advice)))
        return text.replace(" more; to_frame() has them all", " more; --json has them all")

    def values(self) -> dict[str, object]:
        return self.result.to_dict(**self.options)


# Further results by their key in JSON. Each is one result, or a mapping of them by what was asked for.
Extras = Mapping[str, Any]


def check_paths(sources: Sequence[str], options: dict[str, object]) -> None:
    """Before the work, so that none is lost to a slip, and no input is ever written over."""
    from likely.arguments import PATH

    written: dict[Path, str] = {}
    for option, given in taken(options, _FILES).items():
        if given in ("", "-"):
            raise LikelyError(f"--{option} needs the path of a file.")
        target = Path(PATH.checked(f"--{option}", given)).resolve()
        if target.is_dir() or not target.parent.is_dir():
            cause = "it is a folder" if target.is_dir() else f"there is no folder `{Path(given).parent}`"
            raise LikelyError(f"--{option} cannot write `{given}`: {cause}.")
        if any(_holds(source, target) for source in sources):
            raise LikelyError(f"--{option} `{given}` would write over the input. Choose another path.")
        if written.setdefault(target, option) != option:
            raise LikelyError(f"--{written[target]} and --{option} both name `{given}`. Choose two paths.")
        if option != "save" and target.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".pdf"):
            kind = "HTML" if option == "report" else "CSV"
            raise LikelyError(f"--{option} writes {kind}, so `{given}` should end in .{kind.lower()}.")
    if options.get("report") and not find_spec("matplotlib"):
        raise LikelyError('--report needs the plotting extra: pip install "likely[plot]".')


def _holds(source: str, target: Path) -> bool:
    """Whether writing `target` would change what `source` reads, under any of its names."""
    try:
        if source == "-":
            return os.path.samestat(os.fstat(sys.stdin.fileno()), target.stat())
        path = Path(os.path.expanduser(path_of(source))).resolve()
        return path in target.parents or path.samefile(target)
    except OSError:
        return False


def finish(
    main: Shown,
    extras: Extras,
    options: dict[str, Any],
    saved: Any = None,
    usable: bool = True,
    table: Any = None,
) -> None:
    """Files come first: a reader that closes the pipe early must not cost them.

    `table` is what --table writes, if that is not the main result.
    """
    from likely.display import write_table

    if options["as_json"]:
        text = json_text(main.values() | _values(extras))
    else:
        text = "\n\n".join([main.text(), *_texts(extras)])
    if options.get("save"):
        saved.save(options["save"])
    if options["table"]:
        table = table or main
        write_table(table.result.to_frame(**table.options), options["table"])
    if options["report"]:
        also = [(shown.result, shown.options) for shown in _each(extras)]
        main.result.report(options["report"], command=typed_command(), also=also, **main.options)
    click.echo(text)
    announce(options)
    if not usable:
        click.get_current_context().exit(NO_MAXIMUM)


def announce(options: dict[str, Any]) -> None:
    for path in taken(options, _FILES).values():
        say(f"Wrote {path}")


def json_text(values: object) -> str:
    return json.dumps(values, indent=2, allow_nan=False)


def _values(extras: Extras) -> dict[str, object]:
    return {key: item.values() if isinstance(item, Shown) else _values(item) for key, item in extras.items()}


def _each(extras: Extras) -> Iterator[Shown]:
    for item in extras.values():
        yield from [item] if isinstance(item, Shown) else _each(item)


def _texts(extras: Extras) -> Iterator[str]:
    from likely.display import visible

    for key, item in extras.items():
        if key == "by_group":
            for group, own in item.items():
                yield from (f"Group {visible(group)}", *_texts(own))
        else:
            yield from (shown.text() for shown in _each({key: item}))
