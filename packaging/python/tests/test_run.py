"""What `etscope run` writes, against ExecuTorch's own runtime and Inspector."""

import etscope
import pytest
import torch
from etscope._command import run
from etscope._export import flatc_on_path
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools import Inspector
from executorch.exir import ExecutorchBackendConfig
from executorch.exir.passes import MemoryPlanningPass
from models import Cnn, image


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_inspector_reads_it(dtype, tmp_path):
    model, inputs = Cnn().to(dtype), image().to(dtype)
    etscope.record(model, inputs, tmp_path, run=False)
    run("run", [tmp_path], {"folder": tmp_path, "repeats": 3})
    with flatc_on_path():
        files = [str(tmp_path / name) for name in ("etdump.etdp", "etrecord.bin", "debug_output.bin")]
        inspector = Inspector(files[0], etrecord=files[1], debug_buffer_path=files[2])
    blocks = {block.name: block for block in inspector.event_blocks}
    assert len(blocks["Timing"].events[0].perf_data.raw) == 3
    torch.testing.assert_close(blocks["Execute"].run_output[0], model(inputs), rtol=0.02, atol=0.02)
    assert any(event.debug_data and event.module_hierarchy for event in blocks["Execute"].events)


def test_a_program_may_leave_its_inputs_and_outputs_to_the_caller(tmp_path):
    planning = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    config = ExecutorchBackendConfig(memory_planning_pass=planning)
    etscope.record(Cnn(), image(), tmp_path, XnnpackPartitioner(), config=config, run=False)
    run("run", [tmp_path], {"folder": tmp_path, "repeats": 3})
    assert etscope.check(tmp_path)["passed"]
