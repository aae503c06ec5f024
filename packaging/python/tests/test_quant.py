"""etscope.quant, from a recording to its ranking."""

import etscope
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from models import Cnn, image, quantised


def test_a_spoilt_quantiser_comes_first(tmp_path):
    module = quantised(Cnn(), image()).module()
    ops = torch.ops.quantized_decomposed
    spoilt = module.graph.find_nodes(op="call_function", target=ops.quantize_per_tensor.default)[4]
    for node in (spoilt, *spoilt.users):
        node.update_arg(1, node.args[1] / 8)
    module.recompile()
    capture = etscope.record(torch.export.export(module, (image(),)), image(), tmp_path, XnnpackPartitioner())
    result = etscope.quant(capture)
    first = result.table("layers").iloc[0]
    assert (first.module, first.kind, first.cause) == ("blocks.2.act", "activation", "clipped")
    assert "<td>blocks.2.act</td>" in result._repr_html_()
