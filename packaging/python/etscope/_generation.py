"""Records a language model's generation twice, with the same tokens fed to both sides."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram

from ._capture import checked_folder, record
from ._command import EtscopeError, PathLike
from ._draft import drafting, writing_to
from ._eager import Eager
from ._export import Inputs, Model, calls_of, exported, fitted, input_nodes
from ._folder import CaptureFolder, PartialCapture
from ._lowering import Recordable
from ._pytorch import put_in_place, record_pytorch, require_replaceable


class Generation(NamedTuple):
    reference: Path
    target: Path
    tokens: list[int]
    """The prompt, and what the reference generated after it."""


def _takes_many_tokens(program: ExportedProgram) -> bool:
    values = [node.meta.get("val") for node in input_nodes(program)]
    return any(isinstance(size, torch.SymInt) for value in values for size in getattr(value, "shape", ()))


@contextmanager
def _replacing_after(new: Path, path: Path, target: CaptureFolder) -> Iterator[None]:
    """Replaces the reference if the block records a target. Meanwhile there is none, so no kill leaves a false pair."""
    old = new.with_suffix(".old")
    earlier = target.inodes()
    require_replaceable(path)
    if path.exists():
        with writing_to(path):
            os.replace(path, old)
    try:
        yield
    except PartialCapture:
        put_in_place(new, path)
        raise
    except BaseException:
        if old.exists() and target.inodes() == earlier:
            put_in_place(old, path)
        raise
    put_in_place(new, path)


def record_generation(
    model: Recordable,
    prompt: Sequence[int] | torch.Tensor,
    folder: PathLike,
    partitioner: Any = None,
    *,
    new_tokens: int = 16,
    reference: Model | None = None,
    inputs: Callable[[torch.Tensor, torch.Tensor], Inputs] = lambda tokens, position: (tokens, position),
    stop: Collection[int] = (),
    tokenizer: PathLike | None = None,
    dynamic_shapes: Any = None,
    log_modules: Collection[str] | None = None,
    log_steps: Collection[int] | None = None,
    **options: Any,
) -> Generation:
    """Lets `reference` generate greedily in PyTorch, and feeds its tokens to `model` in the runtime.

    The sides never drift apart through one different token, so every step can be compared. `folder` gets
    reference.safetensors, and the capture as target/. The prompt is one step if the reference takes a dynamic number of
    tokens, and otherwise a step for each token.

    model       whatever record() takes, with one method, a cache, and the logits as its first output
    prompt      the ids of its tokens
    new_tokens  how many to generate; the last one is not fed back
    reference   the model to trust, such as the float one; by default `model` itself
    inputs      makes the model's inputs from the tokens, [1, S], and the position of the first of them, [1]
    stop        tokens that end the generation
    tokenizer   a tokenizer.json to put in the capture, so that tokens are shown as text

    The other keywords are those of record().
    """
    tokens = [int(token) for token in torch.as_tensor(prompt).flatten()]
    if not tokens or new_tokens < 1:
        raise EtscopeError("A generation needs a prompt of one token or more, and new_tokens of 1 or more.")
    file = Path(folder) / "reference.safetensors"
    require_replaceable(file)
    target = checked_folder(Path(folder) / "target", model, options.get("weights"), tokenizer)
    trusted = model if reference is None else reference
    if not isinstance(trusted, Model):
        raise EtscopeError("The model is already lowered, so give the PyTorch model that it came from as reference=.")

    def step(begin: int, end: int) -> Inputs:
        return inputs(torch.tensor([tokens[begin:end]]), torch.tensor([begin]))

    # The exporter takes a size of 1 for a fixed one.
    sample = inputs(torch.tensor([tokens[:1] * (2 if dynamic_shapes else 1)]), torch.tensor([0]))
    example = calls_of([sample], "forward")[0]
    graph = exported(trusted, example, dynamic_shapes)
    steps = [step(0, len(tokens))] if _takes_many_tokens(graph) else [step(at, at + 1) for at in range(len(tokens))]

    # Any buffer may be a cache: the graph is not functional yet, so its signature does not tell.
    eager = Eager(set(graph.graph_signature.buffers))

    def predict(given: Inputs) -> int:
        logits = eager.run(graph, fitted(calls_of([given], "forward")[0], graph))[0][0]
        return int(logits.reshape(-1, logits.shape[-1])[-1].argmax())

    length = len(tokens) + new_tokens
    tokens.append([predict(each) for each in steps][-1])
    while len(tokens) < length and tokens[-1] not in stop:
        steps.append(step(len(tokens) - 1, len(tokens)))
        tokens.append(predict(steps[-1]))

    shared: dict[str, Any] = {"more_inputs": steps[1:], "log_modules": log_modules, "log_steps": log_steps}
    if reference is None:
        model = graph
    elif isinstance(model, torch.nn.Module):
        model = exported(model, example, dynamic_shapes)
    with drafting(file.parent, "generation") as draft:
        new = record_pytorch(graph, steps[0], draft / file.name, **shared)
        with _replacing_after(new, file, target):
            record(model, steps[0], target.path, partitioner, tokenizer=tokenizer, **shared, **options)
    return Generation(file, target.path, tokens)
