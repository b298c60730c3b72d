"""The commands about a model file itself: `weald info` and `weald export`."""

from pathlib import Path
from typing import Annotated

import weald
from weald._text import counted, listed
from weald.cli import options
from weald.cli.console import show
from weald.cli.paths import check_output

_STRING = 8  # among ONNX's types


def info(model: options.ModelPath, as_json: options.AsJson = False) -> None:
    """Show what a model file holds."""
    from weald.report.model_file import model_facts, model_text

    facts = model_facts(model)
    show(model_text(facts).splitlines(), facts, as_json)


def export(
    model: options.ModelPath,
    output: Annotated[Path, options.output("MODEL.onnx", "The file to write.")],
    as_json: options.AsJson = False,
) -> None:
    """Write a model as ONNX, to run without Python."""
    from weald.io.atomic import atomic_write

    check_output(output, [model])
    try:
        exported = weald.to_onnx(weald.load(model))
    except ImportError as error:
        raise ValueError(error) from None
    with atomic_write(output) as stream:
        stream.write(exported.SerializeToString())
    inputs, outputs = ([each.name for each in side] for side in (exported.graph.input, exported.graph.output))
    texts = [each.name for each in exported.graph.input if each.type.tensor_type.elem_type == _STRING]
    lines = [f"Wrote {output}, with {counted(len(inputs), 'input')}. It gives {' and '.join(outputs)}."]
    lines += [f"These inputs are strings, and any others float32: {listed(texts)}."] if texts else []
    show(
        lines, {"output": str(output), "inputs": inputs, "string_inputs": texts, "outputs": outputs}, as_json
    )
