"""What `fairbench.mitigate` returns."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from fairbench.api.evaluate import Evaluation
from fairbench.errors import InputError
from fairbench.files import MadeFromFiles, sparing_inputs
from fairbench.reporting.render import render, write_report
from fairbench.reporting.view import View
from fairbench.results.records import Record, complete
from fairbench.results.verdicts import Verdict


class Mitigation(tuple[Evaluation, Evaluation], MadeFromFiles):
    """The records before and after, on the same test rows, as a pair that also holds the new model.

    `model` is the new model if it met every requirement. `nearest` is what was found, whether or not it did.

        result = fairbench.mitigate(booster, dataset=table, label="repaid", sensitive="sex", require="spd <= 0.05")
        before, after = result
        if result.passed:
            result.model.predict(applicants)
            result.save_model("fairer.json")
        result.save("search.html")
    """

    nearest: Any
    _write: Callable[[Path], None]

    @classmethod
    def of(
        cls, before: Record, after: Record, verdicts: Sequence[Verdict], new: Any, write: Callable[[Path], None]
    ) -> Self:
        result = cls((Evaluation.of(before), Evaluation.of(after, verdicts)))
        result.nearest, result._write = new, write
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled or copied, it is the plain pair of records: the rest holds on to the table."""
        return tuple, (tuple(self),)

    @property
    def before(self) -> Evaluation:
        return self[0]

    @property
    def after(self) -> Evaluation:
        return self[1]

    @property
    def verdicts(self) -> list[Verdict]:
        """One for each requirement, on the test rows; and then any that the whole table failed."""
        return self.after.verdicts

    @property
    def passed(self) -> bool:
        return self.after["status"] == "ok" and self.after.passed

    @property
    def model(self) -> Any:
        """The new model. Asking for one that did not pass is an error, so that none is deployed by mistake."""
        self._check_passed()
        return self.nearest

    @property
    def view(self) -> View:
        return View(title="Repair" if "repair" in self.after else "Before and after mitigation")

    def report(self, format: str = "terminal") -> str:
        """The report as terminal, markdown, latex, csv, json or html text."""
        return render(list(map(complete, self)), format, self.view, self.verdicts)

    @sparing_inputs
    def save(self, path: str | os.PathLike[str], format: str | None = None) -> list[Path]:
        """Write the report, or the figures, in the format that the path's ending names."""
        return write_report(list(map(complete, self)), Path(path), format, self.view, self.verdicts)

    @sparing_inputs
    def save_model(self, path: str | os.PathLike[str]) -> Path:
        """Write the new model, as `to=` does. It never writes over the old one, or its table."""
        self._check_passed()
        path = Path(path).expanduser()
        self._write(path)
        return path

    def _check_passed(self) -> None:
        if not self.passed:
            failed = "; ".join(verdict.name for verdict in self.verdicts if not verdict.passed) or self.after["reason"]
            raise InputError(f"There is no new model, as a check did not pass: {failed}. `nearest` has what was found.")
