"""Exit codes, messages, streams and the safety of files."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import likely as lk

COMMAND = [sys.executable, "-m", "likely"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nothing.csv y", "no file `nothing.csv`"),
        ("fit example:cars dist ~ speed", "single quotes"),
        ("fit example:warpbreaks breaks --by wool --mean --report a.html", "estimates only"),
        ("fit example:car dist", "Did you mean `cars`"),
        ("fit example:cars", "`speed` and `dist`"),
        ("fit example:cars 'dist ~ sped'", "Did you mean `speed`"),
        ("fit example:cars dist -f weibul", "Did you mean `weibull`"),
        ("fit example:cars dist -f 'normal(mu=a*speed)'", "--start a=1"),
        ("fit example:cars dist --start a", "NAME=VALUE"),
        ("fit example:cars dist --fixed mu=high", "not a number"),
        ("fit example:cars dist --bounds mu=3", "LOW:HIGH"),
        ("fit example:cars dist --priors 'mu=normal'", "one number for `mu` and `sigma`"),
        ("fit example:cars dist --priors 'mu=normal(0'", "partner"),
        ("fit example:cars dist --quantile 99", "between 0 and 1"),
        ("fit example:cars dist --survival nan", "not a number"),
        ("fit example:cars dist --level 95", "--level"),
        ("fit example:cars dist --reps 5", "--bootstrap"),
        ("fit example:cars dist --by speed --save a.json", "one fit"),
        ("fit example:cars 'dist ~ speed' --quantile 0.5", "--at speed=VALUE"),
        ("fit example:cars 'dist ~ speed' --at sped=3", "speed"),
        ("fit example:cars 'dist ~ speed' --at speed=3 --at dist=4", "same columns"),
        ("fit example:cars dist --save no/such.json", "no folder `no`"),
        ("fit example:cars dist --save a --table ./a", "both name"),
        ("fit example:cars dist --table a.xlsx", "writes CSV"),
        ("fit example:cars dist --encoding klingon", "klingon"),
        ("fit -", "empty"),
        ("compare example:cars dist", "two models"),
        ("compare example:warpbreaks breaks -f normal,beta", "In the model `beta`"),
        ("compare a.json b.json -f gamma", "as they are"),
        ("predict example:cars", "saved fit"),
        ("study gamma --n 10", "mean"),
        ("study 'gamma(mean=1, shape=2)'", "--n"),
        ("study 'gamma(mean=1, shape=2)' --n 2.5", "whole number"),
    ],
)
def test_bad_input_gets_a_message_and_exit_code_2(line, message, run):
    result = run(line, 2)
    assert message in result.stderr
    assert result.stdout == ""


def test_no_maximum_is_exit_code_1_with_the_reason(run, values):
    same = "y\n2\n2\n2\n"
    found = values("fit - --quantile 0.5 --save flat.json", 1, same)
    assert (found["status"], found["loglik"], found["se"]["mu"]) == ("unbounded", "inf", None)
    assert "unbounded" in run("predict flat.json", 1).stderr
    assert "maximum" in run("compare - y -f normal,logistic", 1, same).stderr
    assert "maximum" in run("rank - y -f normal,logistic", 1, same).stderr


def test_an_irregular_but_usable_fit_is_exit_code_0_with_advice_for_the_shell(run):
    result = run("fit - 'y ~ x' -f bernoulli", input="x,y\n1,no\n2,no\n3,yes\n4,yes\n")
    assert result.stderr.startswith("Warning: separated")
    assert "--priors 'slopes=Normal(mu=0,sigma=2.5)'" in result.stderr
    advised = run(
        "fit - 'y ~ x' -f bernoulli --priors 'slopes=Normal(mu=0,sigma=2.5)'",
        input="x,y\n1,no\n2,no\n3,yes\n4,yes\n",
    )
    assert "converged" in advised.stdout


def test_a_warning_is_one_plain_line_however_many_fits_raise_it(run):
    table = "y,x\n1,1\n,2\n2,3\n4,4\n8,5\n3,6\n"
    assert len(run("compare - y -f normal,gamma", input=table).stderr.splitlines()) == 1
    assert "--missing drop" in run("fit - y --missing raise", 2, table).stderr


def test_a_new_row_that_changes_nothing_is_pointed_out(run):
    assert "does not use `speed`" in run("fit example:cars dist --at speed=10").stderr


def test_a_scheduler_that_does_not_answer_is_explained(run):
    import dask

    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "100ms"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "Cannot reach" in run(f"fit example:precip --scheduler {address}", 2).stderr


def test_control_codes_in_a_file_never_reach_the_terminal(run):
    table = "y,g\n1,\x1b[31ma\n2,\x1b[31ma\n4,b\x1b]0;t\x07\n7,b\x1b]0;t\x07\n"
    for line, code in [("fit - 'y ~ g'", 0), ("fit - y --by g --mean", 0), ("fit - 'y ~ g' --at g=c", 2)]:
        output = run(line, code, table).output
        assert "\\x1b" in output
        assert not {"\x1b", "\x07"} & set(output)


@pytest.mark.parametrize(
    "line",
    [
        "fit data.csv y --save data.csv",
        "fit data.csv y --report link.csv",
        "rank link.csv y --table hard.csv",
        "predict fit.json data.csv --output ./data.csv",
        "predict fit.json --output fit.json",
        "compare fit.json other.json --save fit.json",
        "study fit.json --n 5 --table fit.json",
        "fit . y --table part.csv",
    ],
)
def test_an_output_never_replaces_an_input(line, run):
    Path("data.csv").write_text("y\n1\n2\n4\n")
    Path("link.csv").symlink_to("data.csv")
    Path("hard.csv").hardlink_to("data.csv")
    run("fit data.csv y --save fit.json")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "over the input" in run(line, 2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_ctrl_c_is_quiet(run, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(lk, "fit", interrupted)
    assert run("fit example:precip", 130).output == ""


def test_help_imports_no_numpy():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "--help"], capture_output=True
    )
    assert b"Examples" in ran.stdout
    assert b"click" in ran.stderr
    assert b"numpy" not in ran.stderr


def test_a_redirected_input_is_not_replaced(tmp_path):
    (data := tmp_path / "data.csv").write_text("y\n1\n2\n4\n")
    with data.open() as stdin:
        ran = subprocess.run([*COMMAND, "fit", "-", "--table", data], stdin=stdin, capture_output=True)
    assert (ran.returncode, data.read_text()) == (2, "y\n1\n2\n4\n")


def test_a_closed_pipe_is_quiet_and_costs_no_file(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    line = [*COMMAND, "fit", "example:precip", "--save", tmp_path / "fit.json"]
    ran = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ran.returncode, ran.stderr) == (141, b"")
    assert lk.load(tmp_path / "fit.json").nobs == 70


def test_an_ascii_terminal_gets_escapes_but_a_table_keeps_its_letters(tmp_path):
    (tmp_path / "data.csv").write_text("y,g\n1,a\n2,a\n4,é\n7,é\n", encoding="utf-8")

    def printed(*arguments):
        ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
        return subprocess.check_output([*COMMAND, *arguments], cwd=tmp_path, env=ascii_only)

    assert b"g[T." in printed("fit", "data.csv", "y ~ g", "--save", "fit.json")
    assert "é" in printed("predict", "fit.json", "data.csv").decode()
