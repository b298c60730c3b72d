"""The commands about a model file itself: `weald info` and `weald export`."""

from pathlib import Path
from typing import Annotated

import weald
from weald._text import counted
from weald.cli import options
from weald.cli.console import show
from weald.cli.paths import check_output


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
    summary = f"Wrote {output}, with {counted(len(inputs), 'input')}. It gives {' and '.join(outputs)}."
    show([summary], {"output": str(output), "inputs": inputs, "outputs": outputs}, as_json)
