"""What every result with records has in common: it can be printed in any format, and saved."""

import os
from pathlib import Path
from typing import Any

from fairbench.files import MadeFromFiles, sparing_inputs
from fairbench.reporting.render import render, write_report


class Reported(MadeFromFiles):
    """A subclass gives its records as `completed` ones, and the `view` and `verdicts` of their report."""

    completed: Any
    view: Any
    verdicts: Any

    def report(self, format: str = "terminal") -> str:
        """The report as terminal, markdown, latex, csv, json or html text."""
        return render(self.completed, format, self.view, self.verdicts, on_screen=True)

    @sparing_inputs
    def save(self, path: str | os.PathLike[str], format: str | None = None) -> list[Path]:
        """Write the report, or the figures, in the format that the path's ending names."""
        return write_report(self.completed, Path(path), format, self.view, self.verdicts)
