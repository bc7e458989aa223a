"""Writing the result of a command that has tables and a JSON form."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regrade.present.blocks import Block


def write_findings(
    result: object, blocks: Sequence[Block], output_format: str, path: Path | None, db: Path
) -> None:
    """The result itself as JSON, or else its tables."""
    from regrade.present.blocks import render
    from regrade.present.data import as_json
    from regrade.present.output import output

    with output(path, db) as stream:
        stream.write(as_json(result) if output_format == "json" else render(blocks, output_format))
