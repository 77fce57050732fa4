"""Adds a file for each kind of fit that has none in the present format. Those that exist stand for users'."""

import json
from pathlib import Path

from kinds import KINDS, answers, lost_in_saving, made

from likely.display import json_values
from likely.saving.document import FORMAT

FOLDER = Path(__file__).parent / f"format_{FORMAT}"

if __name__ == "__main__":
    (FOLDER / "answers").mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        if not (path := FOLDER / f"{kind}.json").exists():
            made(kind).save(path)
            kept = json_values(answers(made(kind)) | lost_in_saving(kind))
            (FOLDER / "answers" / path.name).write_text(json.dumps(kept) + "\n")
