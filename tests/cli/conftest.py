import json
import shlex

import pytest
from click.testing import CliRunner

from likely.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and requires this exit code."""
    monkeypatch.chdir(tmp_path)

    def ran(line, code=0, input=None):
        result = CliRunner().invoke(main, shlex.split(line), input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return ran


@pytest.fixture
def values(run):
    def parsed(line, code=0, input=None):
        return json.loads(run(f"{line} --json", code, input).stdout, parse_constant=pytest.fail)

    return parsed
