"""The small data sets that come with the package."""

from __future__ import annotations

from pathlib import Path

from likely.errors import unknown


def example_path(name: str) -> Path:
    """The path of the bundled CSV file of this `name`, such as "portpirie".

    `datasets/README.md` credits each one.
    """
    files = {path.stem: path for path in sorted((Path(__file__).parents[1] / "datasets").glob("*.csv"))}
    key = str(name).removesuffix(".csv")
    if key not in files:
        raise unknown("example", name, files)
    return files[key]
