"""etscope.cured and etscope.tune, against the real quantisers and the real runtime."""

import csv
import inspect
import subprocess
import sys

import etscope
import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from executorch.runtime import Runtime
from models import Cnn, image
from torch import nn
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Lopsided(nn.Module):
    """One channel of the stem is a thousand times the others, so one scale rounds those away."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Conv2d(3, 8, 1)
        self.spread = nn.Conv2d(8, 8, 3, groups=8)
        self.wide = nn.Conv2d(8, 32, 3)
        self.act = nn.ReLU()
        self.head = nn.Linear(32 * 16, 10, bias=False)
        self.stem.weight.data[0] *= 1000
        self.spread.weight.data[0] /= 1000
        self.eval()

    def forward(self, x):
        return self.head(self.act(self.wide(self.spread(self.stem(x)))).flatten(1))


class Fragile(nn.Module):
    """Each row of one small layer has a large weight on an input that is always 0, so 4 bits lose the others."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first = nn.Linear(32, 32)
        self.up = nn.Linear(32, 256)
        self.head = nn.Linear(256, 10)
        self.first.weight.data[:, 0] = 2
        self.eval()

    def forward(self, x):
        return self.head(self.up(self.first(x)).relu())


def xnnpack(per_channel=True):
    return XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=per_channel))


def images(count, first=0):
    return [image(seed) for seed in range(first, first + count)]


def labelled(model, inputs):
    return [(x, int(model(x).argmax())) for x in inputs]


def snr(output, wanted):
    return float(10 * torch.log10(wanted.square().sum() / (output - wanted).square().sum().clamp(min=1e-30)))


def diagnosed(model, quantizer, folder, calibration=None, **options):
    inputs = images(8)
    prepared = prepare_pt2e(torch.export.export(model, (inputs[0],)).module(), quantizer)
    for x in calibration or inputs:
        prepared(x)
    program = torch.export.export(convert_pt2e(prepared), (inputs[0],))
    target = etscope.record(program, inputs[0], folder / "int8", XnnpackPartitioner(), more_inputs=inputs[1:])
    return etscope.quant(etscope.record(model, inputs[0], folder / "float"), target, **options)


def pasted(python, quantizer):
    names = {"quantizer": quantizer}
    exec(python, names)  # noqa: S102
    return names["quantizer"]


@pytest.mark.parametrize("options", [{}, {"target_snr": 35}, {"target_kl": 1e-5}])
def test_the_python_of_a_cure_gives_what_was_simulated(tmp_path, options):
    ruined = diagnosed(Lopsided(), xnnpack(), tmp_path, **options)
    assert ruined["simulation"]["snr_db"] < 10
    promise, recipe = (ruined["leave_in_float"],) * 2 if options else (ruined["cured"], ruined)
    mended = diagnosed(Lopsided(), pasted(recipe["recipe"]["python"], xnnpack()), tmp_path)
    assert mended["passed"]
    assert mended["simulation"]["snr_db"] == pytest.approx(promise["snr_db"], abs=2)
    if options:
        lost = ruined["simulation"]["quantised_macs"] - mended["simulation"]["quantised_macs"]
        assert lost == promise["macs"]


def test_a_range_is_set_on_the_tensor_that_was_named(tmp_path):
    before = diagnosed(Cnn(), xnnpack(), tmp_path)
    activations = [layer for layer in before["layers"] if layer["kind"] == "activation"]
    wanted = {"blocks.0.act": 1.0, "blocks.1.act": 2.0, "head": 3.0}
    changes = [
        {"action": "set-range", "module": name, "activation": 0, "range": [0, end]} for name, end in wanted.items()
    ]
    after = diagnosed(Cnn(), etscope.cured(xnnpack(), changes), tmp_path)
    ends = {layer["module"]: layer["allowed"][1] for layer in after["layers"] if layer["kind"] == "activation"}
    assert {name: ends[name] for name in wanted} == pytest.approx(wanted, rel=1e-5)
    assert sum(layer["kind"] == "activation" for layer in after["layers"]) == len(activations)


def test_every_clipped_range_is_mended_by_its_cure(tmp_path):
    spoil = [
        {"action": "set-range", "module": "", "activation": 0, "range": [0, 0.3]},
        {"action": "set-range", "module": "blocks.2.act", "activation": 0, "range": [0, 0.2]},
    ]
    spoilt = diagnosed(Cnn(), etscope.cured(xnnpack(), spoil), tmp_path)
    assert {layer["module"] for layer in spoilt["layers"] if layer["cause"]} == {"", "blocks.2.act"}
    assert diagnosed(Cnn(), pasted(spoilt["recipe"]["python"], etscope.cured(xnnpack(), spoil)), tmp_path)["passed"]


def test_weights_with_one_scale_are_mended_by_channel(tmp_path):
    model = Cnn()
    model.blocks[1].conv.weight.data[0] *= 100
    model.blocks[1].conv.bias.data[0] = -1e4
    spoilt = diagnosed(model, xnnpack(per_channel=False), tmp_path)
    assert spoilt["recipe"]["changes"] == [{"action": "quantise-per-channel", "module": "blocks.1.conv"}]
    assert diagnosed(model, pasted(spoilt["recipe"]["python"], xnnpack(per_channel=False)), tmp_path)["passed"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": "polish", "module": "head"}, "must be one of"),
        ({"action": "leave-in-float", "module": "tail"}, "no module"),
        ({"action": "set-range", "module": "head", "activation": 1, "range": [0, 1]}, "no such tensor"),
        ({"action": "set-bits", "module": "blocks.0.act", "bits": 8}, "no such weight"),
    ],
)
def test_a_change_that_fits_nothing_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        prepare_pt2e(torch.export.export(Cnn(), (image(),)).module(), etscope.cured(xnnpack(), [change]))


@pytest.fixture(scope="module")
def tuning(tmp_path_factory):
    model = Lopsided()
    data = labelled(model, images(100, first=100))
    folder = tmp_path_factory.mktemp("tuned")
    return etscope.tune(model, images(32), xnnpack(), XnnpackPartitioner(), folder, data=data, max_drop=0.05)


def test_tune_mends_a_model_for_inputs_that_it_has_not_seen(tuning):
    assert tuning.met and tuning.trials[1].metric < 0.6 and tuning.chosen.quantised > 0.8
    method = Runtime.get().load_program(tuning.folder / "model.pte").load_method("forward")
    unseen = labelled(Lopsided(), images(100, first=1000))
    assert sum(int(method.execute([x])[0].argmax()) == label for x, label in unseen) >= 90
    rows = list(csv.DictReader((tuning.folder / "trials.csv").open()))
    assert [row["trial"] for row in rows[:3]] == ["float", "as given", "round 1"]
    assert int(rows[-1]["bytes"]) == (tuning.folder / "model.pte").stat().st_size
    assert all(float(row["milliseconds"]) > 0 for row in rows)


def test_the_recipe_gives_the_program_again_without_etscope(tuning, tmp_path):
    torch.save(images(32), tmp_path / "given.pt")
    script = f"""
import sys
sys.modules["etscope"] = None
import recipe, torch
from torch import nn
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
{inspect.getsource(Lopsided)}
{inspect.getsource(xnnpack)}
open(sys.argv[2], "wb").write(recipe.export(Lopsided(), torch.load(sys.argv[1]), xnnpack(), XnnpackPartitioner()))
"""
    subprocess.run(
        [sys.executable, "-B", "-c", script, tmp_path / "given.pt", tmp_path / "again.pte"],
        cwd=tuning.folder,
        check=True,
    )
    tuned, again = (
        Runtime.get().load_program(path).load_method("forward")
        for path in (tuning.folder / "model.pte", tmp_path / "again.pte")
    )
    assert all(torch.equal(tuned.execute([x])[0], again.execute([x])[0]) for x in images(4, first=500))


def test_a_goal_that_cannot_be_met_is_said_to_be_so(tmp_path):
    model = Cnn()
    with pytest.warns(UserWarning, match="is not met"):
        result = etscope.tune(
            model, images(8), xnnpack(), XnnpackPartitioner(), tmp_path, metric=snr, max_drop=0, rounds=1
        )
    assert not result.met and result.chosen.metric == max(trial.metric for trial in result.trials[1:])
    assert (tmp_path / "model.pte").stat().st_size == result.chosen.size


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "recipe.py").write_text("mine")
    with pytest.raises(etscope.EtscopeError, match=r"recipe\.py"):
        etscope.tune(Cnn(), images(2), xnnpack(), XnnpackPartitioner(), tmp_path)
    assert (tmp_path / "recipe.py").read_text() == "mine"


def test_tune_serves_four_bits_with_a_metric_of_the_users(tmp_path):
    model = Fragile()
    inputs = list(torch.randn(16, 1, 32).index_fill(2, torch.tensor(0), 0))
    config = Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=PerGroup(32))
    result = etscope.tune(
        model, inputs, config, XnnpackPartitioner(), tmp_path, metric=lambda *pair: min(snr(*pair), 18), max_drop=1
    )
    assert result.met and result.trials[1].metric < 10
    assert {change["module"] for change in result.chosen.changes} == {"first"}
    assert result.chosen.measured_on == "runtime"


def test_tune_serves_ethos_u(tmp_path):
    pytest.importorskip("ethosu.vela")
    from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
    from executorch.backends.arm.quantizer import EthosUQuantizer
    from executorch.backends.arm.quantizer import get_symmetric_quantization_config as arm_config

    spec = EthosUCompileSpec("ethos-u55-128")
    model = Lopsided()
    quantizer = EthosUQuantizer(spec).set_global(arm_config(is_per_channel=True))
    data = labelled(model, images(100, first=100))
    result = etscope.tune(model, images(32), quantizer, EthosUPartitioner(spec), tmp_path, data=data, max_drop=0.05)
    assert result.met and result.trials[1].metric < 0.6 and result.chosen.quantised > 0.8
    assert "as simulated in PyTorch" in result.summary and result.chosen.seconds is None
    assert b"EthosUBackend" in (tmp_path / "model.pte").read_bytes()
