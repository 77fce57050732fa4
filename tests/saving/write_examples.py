"""Adds a file to format_1/ for each kind of fit that has none. Files that exist stand for users' and stay."""

import json
from pathlib import Path

from kinds import KINDS, answers, made

from likely.display import json_values

FOLDER = Path(__file__).parent / "format_1"

if __name__ == "__main__":
    for kind in KINDS:
        if not (path := FOLDER / f"{kind}.json").exists():
            made(kind).save(path)
            (FOLDER / "answers" / path.name).write_text(json.dumps(json_values(answers(made(kind)))) + "\n")
