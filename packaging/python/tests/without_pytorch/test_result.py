"""The other commands, tables and the notebook's view."""

import base64
import json
import math
import pickle
import re
from pathlib import Path

import etscope
import pytest

SAMPLE = Path(__file__).resolve().parents[4] / "resources" / "sample"
GOOD, FAULTY = SAMPLE / "cpu-fp32", SAMPLE / "device-fp16"


def test_verify_and_replay_tell_the_captures_apart():
    assert [etscope.verify(capture)["verdict"] for capture in (GOOD, FAULTY)] == ["pass", "fail"]
    assert etscope.replay(GOOD)["suspects"] == []
    assert [suspect["instruction"] for suspect in etscope.replay(FAULTY)["suspects"]] == [4]


def test_a_result_is_still_a_dict():
    result = etscope.compare(GOOD, FAULTY)
    assert json.loads(json.dumps(result)) == result == pickle.loads(pickle.dumps(result))


def test_tables_go_to_pandas():
    result = etscope.compare(GOOD, FAULTY)
    suspect = result["suspects"][0]
    assert result.table("suspects")[["instruction", "source.line"]].values.tolist() == [[4, suspect["source"]["line"]]]
    tensors = result.table("ops.tensors")
    assert len(tensors) == sum(len(op["tensors"]) for op in result["ops"])
    assert tensors[tensors.target == 4].mse.tolist() == [
        op["tensors"][0]["mse"] for op in result["ops"] if op["target"] == 4
    ]
    assert set(etscope.compare(GOOD, GOOD).table("ops.tensors").snr_db) == {math.inf}
    assert etscope.compare(GOOD, GOOD).table("suspects").empty
    for name in ("layers", "ops.layers", "summary"):
        with pytest.raises(etscope.EtscopeError, match=f"no table named {name}"):
            result.table(name)


def test_text_stays_text():
    result = etscope.Result({"summary": "<b>", "suspects": [{"module": "nan", "name": "<i>", "cause": "unknown"}]})
    assert result.table("suspects").module.tolist() == ["nan"]
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<i>" not in result._repr_html_()


@pytest.mark.parametrize("check", [lambda: etscope.compare(GOOD, FAULTY, all=True), lambda: etscope.replay(FAULTY)])
def test_a_notebook_shows_the_verdict_and_the_heatmap(check):
    page = check()._repr_html_()
    assert "<h4>FAIL</h4>" in page
    assert "Suspect in block1.depthwise: #4" in page
    assert base64.b64decode(re.search(r'base64,([^"]*)', page)[1]).startswith(b"\x89PNG")


def test_a_pass_has_no_picture():
    page = etscope.verify(GOOD)._repr_html_()
    assert "<h4>PASS</h4>" in page
    assert "<img" not in page


def test_show_opens_the_window_and_returns(tmp_path, monkeypatch):
    program = tmp_path / "etscope"
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > "$0.arguments"\n')
    program.chmod(0o755)
    monkeypatch.setenv("ETSCOPE", str(program))
    assert etscope.show(GOOD, FAULTY).wait() == 0
    assert (tmp_path / "etscope.arguments").read_text().splitlines() == [str(GOOD), str(FAULTY)]
    with pytest.raises(etscope.EtscopeError, match="absent"):
        etscope.show(tmp_path / "absent")


def test_profile_ranks_the_layers():
    result = etscope.profile(GOOD)
    assert result.table("layers").p50.is_monotonic_decreasing
    assert f"<td>{result['layers'][0]['module']}</td>" in result._repr_html_()
