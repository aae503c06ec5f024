"""Records a language model's generation twice, with the same tokens fed to both sides."""

import os
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram

from ._capture import record
from ._command import EtscopeError, PathLike
from ._eager import Eager
from ._export import Inputs, Model, calls_of, exported, fitted, input_nodes
from ._lowering import Recordable
from ._pytorch import record_pytorch


class Generation(NamedTuple):
    reference: Path
    target: Path
    tokens: list[int]
    """The prompt, and what the reference generated after it."""


def _takes_many_tokens(program: ExportedProgram) -> bool:
    values = [node.meta.get("val") for node in input_nodes(program)]
    return any(isinstance(size, torch.SymInt) for value in values for size in getattr(value, "shape", ()))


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
    if tokenizer and not os.path.isfile(tokenizer):
        raise EtscopeError(f"{tokenizer}: there is no such file.")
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

    path = Path(folder)
    shared: dict[str, Any] = {"more_inputs": steps[1:], "log_modules": log_modules, "log_steps": log_steps}
    if reference is None:
        model = graph
    elif isinstance(model, torch.nn.Module):
        model = exported(model, example, dynamic_shapes)
    file = record_pytorch(graph, steps[0], path / "reference.safetensors", **shared)
    target = record(model, steps[0], path / "target", partitioner, **shared, **options)
    if tokenizer and Path(tokenizer).resolve() != (target / "tokenizer.json").resolve():
        shutil.copyfile(tokenizer, target / "tokenizer.json")
    return Generation(file, target, tokens)
