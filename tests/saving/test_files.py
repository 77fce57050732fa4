import copy
import json
import os
from pathlib import Path

import numpy as np
import pytest
from saving.kinds import fit, made
from scipy import stats

import likely as lk
from likely.saving.document import checksum
from likely.tables.writing import write_atomically

FORMAT_1 = Path(__file__).parent / "format_1"


def example(kind):
    return json.loads((FORMAT_1 / f"{kind}.json").read_text())


@pytest.fixture
def load(tmp_path):
    def loaded(document, resealed=False):
        if resealed:
            document["checksum"] = checksum(document["fit"])
        (tmp_path / "fit.json").write_text(document if isinstance(document, str) else json.dumps(document))
        return lk.load(tmp_path / "fit.json")

    return loaded


def test_files_are_strict_json():
    for path in FORMAT_1.glob("*.json"):
        json.loads(path.read_text(encoding="ascii"), parse_constant=pytest.fail)


@pytest.mark.parametrize("text", ["", "x,y\n1,2\n", "[1, 2]", '{"params": {}}', "[" * 100_000])
def test_other_files_are_not_saved_fits(text, load):
    with pytest.raises(lk.LikelyError, match="not a saved fit"):
        load(text)


def test_a_file_cut_short_is_damaged(load):
    with pytest.raises(lk.LikelyError, match="damaged"):
        load((FORMAT_1 / "terms.json").read_text()[:-300])


def test_a_changed_digit_is_noticed(load):
    document = example("sample")
    document["fit"]["theta"][0] += 1e-6
    with pytest.raises(lk.LikelyError, match="changed since it was saved"):
        load(document)


def test_a_newer_format_asks_for_an_upgrade(load):
    with pytest.raises(lk.LikelyError, match=r"format 3.*Upgrade"):
        load({"kind": "likely fit", "format": 3})


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(lk.LikelyError, match=r"nothing\.json.*No such file"):
        lk.load(tmp_path / "nothing.json")


@pytest.mark.parametrize("kind", ["traced", "terms", "priors", "mixture_terms"])
def test_a_tool_may_lay_the_file_out_anew(kind, load):
    text = json.dumps(example(kind), indent="\t", sort_keys=True).replace(".0,", ",").replace("\n", "\r\n")
    assert load(text).params == lk.load(FORMAT_1 / f"{kind}.json").params


@pytest.mark.parametrize("kind", ["own_family", "maximized"])
def test_a_key_that_is_missing_is_reported_as_damage(kind, load):
    whole = example(kind)
    for key in whole["fit"].keys() - {"logpost"}:
        document = copy.deepcopy(whole)
        del document["fit"][key]
        with pytest.raises(lk.LikelyError, match=f"damaged: it lacks '{key}'"):
            load(document, resealed=True)


def test_text_in_a_file_is_never_run(load, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    formula, expression, steps, name = map(example, ["links", "expression", "traced", "sample"])
    formula["fit"]["model"]["data"]["request"]["formula"] = f"answer ~ I({code})"
    expression["fit"]["model"]["family"]["arguments"]["mu"] = code
    steps["fit"]["model"]["family"]["arguments"]["mu"]["function"]["steps"] = [code, ["eval", 0]]
    name["fit"]["model"]["family"]["name"] = code
    for document in (formula, expression, steps, name):
        with pytest.raises(lk.LikelyError, match="damaged"):
            load(document, resealed=True)
    assert not (tmp_path / "ran").exists()


def test_a_model_that_is_code_is_refused_and_the_old_file_stays(tmp_path):
    @lk.family(scale="positive")
    def Opaque(y, loc, scale):
        return stats.norm.logpdf(y, loc, scale)

    class Mine(lk.Normal):
        pass

    made("sample").save(path := tmp_path / "fit.json")
    for family in (Opaque, Mine):
        with pytest.raises(lk.LikelyError, match="holds no code"):
            fit("y", family).save(path)
    assert lk.load(path).params == made("sample").params


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "fit.json", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(lk.LikelyError, match="No space left"):
        made("sample").save(tmp_path / "fit.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("fit.json", "old")]


def test_writing_keeps_a_link_and_the_permissions(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to(real)
    write_atomically(link, "é\r\n")
    assert link.is_symlink()
    assert real.read_bytes() == "é\r\n".encode()
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("path", "cause"), [("nowhere/fit.json", "no folder"), (".", "directory")])
def test_a_path_that_cannot_be_written_is_explained(path, cause, tmp_path):
    with pytest.raises(lk.LikelyError, match=cause):
        lk.fit(np.arange(5.0)).save(tmp_path / path)
