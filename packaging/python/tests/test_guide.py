"""The Python of the guide to quantisation, on the network that the guide is about."""

import re
import runpy
from pathlib import Path

import etscope
import pytest
import torch
from etscope._etrecord import edge_programs, own_inputs

ROOT = Path(__file__).resolve().parents[3]
SAMPLES = ROOT / "resources/sample"


def trained_network():
    source = runpy.run_path(str(SAMPLES / "shapes_net.py"))
    weights = edge_programs(SAMPLES / "shapes-float/etrecord.bin")["forward"].state_dict
    width = len(weights["stem.bias"])
    model = source["Net"](width, [source["Block"](width), source["Fork"](width), source["Block"](width)])
    model.load_state_dict(weights)
    return model.eval()


def test_the_guides_python_applies_the_cure_that_quant_gives(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = trained_network()
    (example,) = own_inputs(SAMPLES / "shapes-float/etrecord.bin", "forward")
    torch.manual_seed(0)
    inputs = [example + 0.1 * torch.randn_like(example) for _ in range(32)]
    names = {"model": model, "calibration": inputs[:16], "data": [(x, int(model(x).argmax())) for x in inputs[16:]]}
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/guides/worse-after-quantisation.md").read_text(), re.DOTALL
    )
    for block in blocks:
        exec(block, names)  # noqa: S102

    advised = etscope.quant(SAMPLES / "shapes-float", SAMPLES / "shapes-int8")["recipe"]
    assert advised["python"].partition("[")[2] in blocks[0]
    (layer,) = (each for each in etscope.quant("int8")["layers"] if each["module"] == "stages.0.act1")
    assert layer["allowed"] == pytest.approx(advised["changes"][0]["range"], rel=1e-4)
    assert "No quantiser is at fault" in capsys.readouterr().out
    assert names["tuning"].met and Path("tuned/model.pte").is_file()
