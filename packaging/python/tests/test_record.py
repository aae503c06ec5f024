"""The two recorders, against the real executorch package."""

from pathlib import Path
from typing import Any

import etscope
import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.backend.test.op_partitioner_demo import AddMulPartitionerDemo
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from models import ask, image, names, quantised, run_bundle
from safetensors import safe_open
from torch import nn


class Net(nn.Module):
    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        torch.manual_seed(0)
        self.conv = nn.Conv2d(3, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.act = nn.GELU(approximate)
        self.head = nn.Linear(4, 5)
        self.eval()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.act(self.norm(self.conv(x))).mean((2, 3)))


class Difference(nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"difference": a - b, "sum": a + b}


class Total(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.full((3,), 5.0))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.total.add_(x)
        return self.total * 2


class Overwrites(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.add_(1) * 2


class Branch(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,)) + 1


class ScalarInBranch(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cond(x.sum() > 0, lambda t: t * 2, lambda t: t + 0.5, (x,)).tanh()


class Lookup(nn.Module):
    def forward(self, table: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
        return table.exp().index_select(0, index).sin()


def both(model: Any, inputs: Any, folder: Path, partitioner: Any = None, config: Any = None, **options: Any) -> Any:
    """Records a model both ways, requires that they and the bundle agree, and returns the comparison."""
    capture = etscope.record(model, inputs, folder / "runtime", partitioner, config=config, **options)
    reference = etscope.record_pytorch(model, inputs, folder / "pytorch.safetensors", **options)
    bundled, result = etscope.compare(None, capture), etscope.compare(reference, capture)
    assert bundled["passed"], bundled["summary"]
    assert result["passed"], result["summary"]
    assert result["suspects"] == []
    assert result["ops"]
    return result


@pytest.fixture(scope="module")
def capture(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return etscope.record(Net(), image(), tmp_path_factory.mktemp("net"), more_inputs=[image(2)])


def test_a_capture_is_whole(capture: Path) -> None:
    assert names(capture) == {"model.bpte", "etrecord.bin", "etdump.etdp", "debug_output.bin"}
    info = ask("info", capture)
    assert [run["case"] for run in info["runs"]] == [0, 1]
    assert [finding["code"] for finding in info["findings"]] == ["logging-overhead"]
    first = ask("ops", capture)["ops"][0]
    assert (first["module"], Path(first["source"]["file"]).name) == ("conv", "test_record.py")
    replay = ask("replay", capture)
    assert replay["replayed"] == replay["total"] > 0


def test_an_etrecord_alone_gives_the_reference(capture: Path, tmp_path: Path) -> None:
    reference = etscope.record_pytorch(capture / "etrecord.bin", None, tmp_path / "pytorch.safetensors")
    with safe_open(reference, "pt") as file:
        assert (file.metadata()["format"], file.metadata()["version"]) == ("etscope-pytorch", "2")
        assert torch.equal(file.get_tensor("0/x"), image())
    result = etscope.assert_close(reference, capture)
    assert result["coverage"]["target"]["unmatched"] == []


class Scatter(nn.Module):
    """Writing into integers truncates, and the decomposition of select_scatter does not."""

    def forward(self, x: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        return torch.select_scatter(grid, x * 5, 0, 1) * 0.25


@pytest.mark.parametrize("lowered", [False, True])
def test_a_wrong_decomposition_is_not_shared_with_the_reference(tmp_path: Path, lowered: bool) -> None:
    inputs = (torch.linspace(0.1, 1.9, 6), torch.arange(18).view(3, 6))
    model: Any = Scatter()
    reference = etscope.record_pytorch(model, inputs, tmp_path / "pytorch.safetensors")
    if lowered:
        model = to_edge_transform_and_lower(torch.export.export(model, inputs), generate_etrecord=True).to_executorch()
    capture = etscope.record(model, inputs, tmp_path / "runtime")
    for result in (etscope.compare(reference, capture), etscope.verify(capture)):
        assert result["verdict"] == "fail"
        assert [(each["stage"], each["cause"]) for each in result["suspects"]] == [("export", "decomposition")]


def test_a_dropout_that_was_left_on_is_not_the_exports_fault(tmp_path: Path) -> None:
    class Dropping(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.dropout(x * 2, training=True)

    inputs = (torch.linspace(1, 2, 256),)
    reference = etscope.record_pytorch(Dropping(), inputs, tmp_path / "pytorch.safetensors")
    result = etscope.compare(reference, etscope.record(Dropping(), inputs, tmp_path / "runtime"))
    assert "is random" in result["summary"]
    assert all(stage["status"] != "fault" for stage in result["stages"])


def test_a_changed_op_is_the_suspect(tmp_path: Path) -> None:
    reference = etscope.record_pytorch(Net(), image(), tmp_path / "pytorch.safetensors")
    result = etscope.compare(reference, etscope.record(Net("tanh"), image(), tmp_path / "runtime"))
    assert [suspect["module"] for suspect in result["suspects"]] == ["act"]


@pytest.mark.parametrize("per_op", [False, True])
def test_xnnpack_agrees_with_pytorch(per_op: bool, tmp_path: Path) -> None:
    result = both(Net(), image(), tmp_path, XnnpackPartitioner(per_op_mode=per_op))
    calls = sum("Xnnpack" in op["target_name"] for op in result["ops"])
    assert calls >= (4 if per_op else 1)


def test_an_exported_program_serves_both_recorders(tmp_path: Path) -> None:
    assert len(both(torch.export.export(Net(), (image(),)), image(), tmp_path, [XnnpackPartitioner()])["runs"]) == 1


def test_keywords_may_come_in_any_order(tmp_path: Path) -> None:
    a, b = torch.arange(4.0), torch.ones(4)
    result = both(Difference(), {"b": b, "a": a}, tmp_path, more_inputs=[{"a": 3 * a, "b": b}])
    assert [len(run["outputs"]) for run in result["runs"]] == [2, 2]


def test_a_transposed_input_keeps_its_values(tmp_path: Path) -> None:
    assert both(Difference(), (torch.arange(6.0).view(2, 3).T, torch.ones(3, 2)), tmp_path)["runs"]


@pytest.mark.parametrize("last", [(True, True), (True, False), (False, True)], ids=str)
def test_each_input_is_bundled_in_the_order_that_the_program_reads(last, tmp_path: Path) -> None:
    orders = [torch.channels_last if each else torch.contiguous_format for each in last]
    first, second = (image(seed).contiguous(memory_format=order) for seed, order in enumerate(orders))
    both(Net().conv, first, tmp_path, more_inputs=[second])
    info = ask("info", tmp_path / "runtime")
    assert [run["case"] for run in info["runs"]] == [0, 1]
    assert "input-layout" not in [finding["code"] for finding in info["findings"]]
    assert etscope.replay(tmp_path / "runtime")["passed"]
    for case, x in enumerate((first, second)):
        torch.testing.assert_close(run_bundle(tmp_path / "runtime", case), [Net().conv(x)])


def test_a_scalar_in_a_branch_costs_only_the_record(tmp_path: Path) -> None:
    x, more = torch.arange(3.0), [-torch.ones(3)]
    with pytest.warns(UserWarning, match="no ETRecord.*torch.cond"):
        capture = etscope.record(ScalarInBranch(), x, tmp_path / "runtime", more_inputs=more)
    assert names(capture) == {"model.bpte", "etdump.etdp", "debug_output.bin"}
    assert etscope.verify(capture)["passed"]
    with pytest.warns(UserWarning, match="inputs and outputs only"):
        reference = etscope.record_pytorch(ScalarInBranch(), x, tmp_path / "pytorch.safetensors", more_inputs=more)
    assert [run["verdict"] for run in etscope.compare(reference, capture)["runs"]] == ["pass", "pass"]


def test_a_kernel_that_fails_leaves_its_dump(tmp_path: Path) -> None:
    good, bad = ((torch.arange(4.0), torch.tensor([index])) for index in (1, 9))
    with pytest.warns(UserWarning, match="From run 1 on"), pytest.raises(etscope.EtscopeError, match="Run 1 failed"):
        etscope.record(Lookup(), good, tmp_path, more_inputs=[bad])
    info = ask("info", tmp_path)
    assert [run["complete"] for run in info["runs"]] == [True, False]
    assert "incomplete-run" in [finding["code"] for finding in info["findings"]]


def test_quantise_ops_may_stay_outside_a_backend(tmp_path: Path) -> None:
    assert etscope.verify(etscope.record(quantised(Net().conv, image()), image(), tmp_path), atol=0.05)["passed"]
    assert any("quantize_per_tensor" in op["name"] for op in ask("ops", tmp_path)["ops"])


def test_shapes_may_be_dynamic(tmp_path: Path) -> None:
    shapes = {"x": {0: torch.export.Dim("batch", max=8)}}
    result = both(Net(), image(batch=2), tmp_path, more_inputs=[image(batch=7)], dynamic_shapes=shapes)
    assert [run["outputs"][0]["target_shape"] for run in result["runs"]] == [[2, 5], [7, 5]]


def test_both_branches_are_recorded(tmp_path: Path) -> None:
    assert len(both(Branch(), torch.ones(3), tmp_path, more_inputs=[-torch.ones(3)])["runs"]) == 2


def test_state_carries_over_and_the_model_keeps_its_own(tmp_path: Path) -> None:
    model = Total()
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["total"])])
    assert len(both(model, torch.ones(3), tmp_path, config=config, more_inputs=[torch.arange(3.0)])["runs"]) == 2
    assert model.total.tolist() == [5, 5, 5]


def test_a_model_may_write_to_its_input(tmp_path: Path) -> None:
    x = torch.arange(3.0)
    result = etscope.assert_close(None, etscope.record(Overwrites(), x, tmp_path, repeats=2))
    assert [len(run["outputs"]) for run in result["runs"]] == [2, 2]
    assert x.tolist() == [0, 1, 2]


def test_float16_is_recovered(tmp_path: Path) -> None:
    reference = etscope.record_pytorch(Net(), image(), tmp_path / "pytorch.safetensors")
    result = etscope.assert_close(reference, etscope.record(Net().half(), image().half(), tmp_path / "half"), atol=0.01)
    assert result["runs"][0]["outputs"][0]["target_dtype"] == "float16"


def test_a_timing_capture_has_no_tensors(tmp_path: Path) -> None:
    etscope.record(Net(), image(), tmp_path, tensors=False, repeats=5)
    assert "debug_output.bin" not in names(tmp_path)
    assert {op["count"] for op in ask("ops", tmp_path)["ops"]} == {5}


def test_not_running_removes_an_earlier_dump(tmp_path: Path) -> None:
    etscope.record(Net(), image(), tmp_path)
    etscope.record(Net(), image(), tmp_path, run=False)
    assert names(tmp_path) == {"model.bpte", "etrecord.bin"}


def test_a_backend_that_the_host_lacks_leaves_the_program(tmp_path: Path) -> None:
    with pytest.raises(etscope.EtscopeError, match="cannot run BackendWithCompilerDemo"):
        etscope.record(Difference(), (torch.ones(2, 2), torch.ones(2, 2)), tmp_path, AddMulPartitionerDemo())
    assert names(tmp_path) == {"model.bpte", "etrecord.bin"}


def test_mistakes_are_named(capture: Path, tmp_path: Path) -> None:
    with pytest.raises(etscope.EtscopeError, match="model.eval"):
        etscope.record(Net().train(), image(), tmp_path)
    with pytest.raises(etscope.EtscopeError, match="repeats"):
        etscope.record(Net(), image(), tmp_path, repeats=0)
    with pytest.raises(etscope.EtscopeError, match="same keywords"):
        etscope.record(Net(), {"x": image()}, tmp_path, more_inputs=[{"y": image()}])
    with pytest.raises(etscope.EtscopeError, match=r"x must be torch.float32 \[1, 3, 8, 8\], not .* \[2, 3, 8, 8\]"):
        etscope.record(Net(), image(), tmp_path, more_inputs=[image(batch=2)])
    with pytest.raises(etscope.EtscopeError, match="Inputs must be given"):
        etscope.record_pytorch(Net(), None, tmp_path / "out.safetensors")
    with pytest.raises(etscope.EtscopeError, match="takes 1 inputs, not 2"):
        etscope.record_pytorch(capture / "etrecord.bin", (image(), image()), tmp_path / "out.safetensors")
    assert names(tmp_path) == set()
