"""An ETRecord that record_pytorch is given is read as data. Code in these records would only create a marker file."""

import io
import json
import pickle
import zipfile

import etscope
import pytest
import torch
from executorch.exir import to_edge
from executorch.exir.backend.test.op_partitioner_demo import AddMulPartitionerDemo
from models import Cnn, Decoder, image, quantised
from safetensors.torch import load_file
from torch import nn

GRAPH = "edge_dialect_exported_program/forward"


class CreatesMarker:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


class Mixed(nn.Module):
    """It has a branch, an op with two outputs, a string argument, and inputs that are named like the JSON's fields."""

    def forward(self, target, metadata):
        x = torch.cond(target.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (target,))
        return nn.functional.gelu(x.max(1).values + metadata, approximate="tanh")


class Halves(nn.Module):
    def forward(self, x):
        return torch.cat([x, x]).reshape(x.shape[0] * 2, -1)[: x.shape[0] + 1].relu()


class Sum(nn.Module):
    def forward(self, a, b):
        return a + b


def pytorch_file(record, folder):
    return etscope.record_pytorch(record, None, folder / "pytorch.safetensors")


def changed(record, folder, entry, content):
    """Copies the record, with other content in one entry."""
    with zipfile.ZipFile(record) as source, zipfile.ZipFile(folder / "changed.bin", "w") as copy:
        assert entry in source.namelist()
        for name in source.namelist():
            copy.writestr(name, content if name == entry else source.read(name))
    return folder / "changed.bin"


def graph_of(record):
    with zipfile.ZipFile(record) as archive:
        return json.loads(archive.read(GRAPH))


def saved(value):
    content = io.BytesIO()
    torch.save(value, content)
    return content.getvalue()


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return etscope.record(Cnn(), image(), tmp_path_factory.mktemp("cnn"), run=False) / "etrecord.bin"


@pytest.mark.parametrize("kind", ["mixed", "quantised", "cache", "dynamic"])
def test_a_record_gives_what_its_model_gives(kind, tmp_path):
    shapes = {"x": {0: torch.export.Dim("batch", min=2, max=8)}} if kind == "dynamic" else None
    model, inputs = {
        "mixed": lambda: (Mixed(), (torch.arange(6.0).view(2, 3), torch.ones(2))),
        "quantised": lambda: (quantised(Cnn(), image()), image()),
        "cache": lambda: (Decoder(), (torch.tensor([[3]]), torch.tensor([2]))),
        "dynamic": lambda: (Halves(), image(batch=3)),
    }[kind]()
    capture = etscope.record(model, inputs, tmp_path / "runtime", dynamic_shapes=shapes)
    direct = load_file(etscope.record_pytorch(model, inputs, tmp_path / "direct.safetensors", dynamic_shapes=shapes))
    reference = pytorch_file(capture / "etrecord.bin", tmp_path)
    used = {name: tensor for name, tensor in load_file(reference).items() if "_unused_" not in name}
    # Only the model gives its own outputs, and those are the edge graph's but for rounding.
    for own in [direct.pop(name) for name in list(direct) if name.startswith("original/")]:
        assert any(edge.shape == own.shape and torch.allclose(edge, own, atol=1e-5) for edge in direct.values())
    torch.testing.assert_close(used, direct, rtol=0, atol=0)
    assert etscope.compare(reference, capture)["ops"]


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("entry", [f"{GRAPH}_state_dict", f"{GRAPH}_constants", "representative_inputs"])
@pytest.mark.parametrize("dumps", [saved, pickle.dumps], ids=["torch.save", "pickle"])
def test_a_pickle_is_refused_and_not_run(entry, dumps, record, tmp_path):
    given = changed(record, tmp_path, entry, dumps({"weight": CreatesMarker(tmp_path / "marker")}))
    with pytest.raises(etscope.EtscopeError, match="changed.bin: it cannot be read as data.*other than tensors"):
        pytorch_file(given, tmp_path)
    assert list(tmp_path.iterdir()) == [given]


@pytest.mark.parametrize("place", ["size", "name", "function", "op on a file"])
def test_code_in_the_graph_is_refused_and_not_run(place, record, tmp_path):
    marker, content = str(tmp_path / "marker"), graph_of(record)
    code, graph = f"open({marker!r}, 'w')", content["graph_module"]["graph"]
    if place == "size":
        graph["tensor_values"]["x"]["sizes"][0] = {"as_expr": {"expr_str": code}}
    elif place == "name":
        content = json.loads(json.dumps(content).replace('"x"', json.dumps(f"x={code}")))
    elif place == "function":
        graph["nodes"][0]["inputs"][0]["arg"] = {"as_operator": "torch.save"}
    else:
        arguments = {"filename": {"as_string": marker}, "shared": {"as_bool": True}, "size": {"as_int": 1}}
        graph["nodes"][0]["target"] = "torch.ops.aten.from_file.default"
        graph["nodes"][0]["inputs"] = [{"name": name, "arg": value} for name, value in arguments.items()]
    given = changed(record, tmp_path, GRAPH, json.dumps(content))
    with pytest.raises(etscope.EtscopeError, match="cannot be read as data: .* is not (plain|a plain|a known)"):
        pytorch_file(given, tmp_path)
    assert list(tmp_path.iterdir()) == [given]


def test_what_the_run_does_not_need_is_not_read(record, tmp_path, monkeypatch):
    marker, content = tmp_path / "marker", graph_of(record)
    code = f"open({str(marker)!r}, 'w').close()"
    (tmp_path / "creates_marker.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    context = {"default_factory_module": "creates_marker", "default_factory_name": "__name__", "dict_context": []}
    pytree = [1, {"type": "collections.defaultdict", "context": context, "children_spec": []}]
    content["graph_module"]["module_call_graph"][0]["signature"]["in_spec"] = json.dumps(pytree)
    content["graph_module"]["graph"]["nodes"][0]["metadata"]["stack_trace"] = f"\n{code}\n"
    (tmp_path / "first").mkdir()
    given = changed(record, tmp_path / "first", GRAPH, json.dumps(content))
    given = changed(given, tmp_path, "exported_program_state_dict", saved(CreatesMarker(marker)))
    assert torch.equal(load_file(pytorch_file(given, tmp_path))["0/x"], image())
    assert not marker.exists()


def test_a_graph_that_is_already_delegated_is_refused(tmp_path):
    inputs = (torch.ones(2, 2), torch.ones(2, 2))
    edge = to_edge(torch.export.export(Sum(), inputs)).to_backend(AddMulPartitionerDemo())
    capture = etscope.record(edge, inputs, tmp_path / "runtime", run=False)
    with pytest.raises(etscope.EtscopeError, match="executorch_call_delegate.*Give record_pytorch the model"):
        pytorch_file(capture / "etrecord.bin", tmp_path)


def test_other_files_are_named(record, tmp_path):
    with pytest.raises(etscope.EtscopeError, match="absent.bin: No such file"):
        pytorch_file(tmp_path / "absent.bin", tmp_path)
    torch.save(Cnn(), tmp_path / "checkpoint.pt")
    for path in (tmp_path / "checkpoint.pt", record.with_name("model.bpte")):
        with pytest.raises(etscope.EtscopeError, match=f"{path.name}: it is not an ETRecord"):
            pytorch_file(path, tmp_path)
    with pytest.raises(etscope.EtscopeError, match="cannot be read as data"):
        pytorch_file(changed(record, tmp_path, GRAPH, "{}"), tmp_path)
