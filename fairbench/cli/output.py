"""Showing records and ending a command: results go to stdout, and everything else to stderr."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import typer

from fairbench.cli.ending import GATE_FAILED, RUN_FAILED
from fairbench.errors import InputError
from fairbench.files import write_file
from fairbench.progress import log
from fairbench.text import printable

if TYPE_CHECKING:
    from fairbench.reporting.view import View
    from fairbench.results.records import Fields
    from fairbench.results.verdicts import Verdict


@dataclass(frozen=True)
class Output:
    """Where a command's report goes. It is checked first, so a bad format is known before any training."""

    json: bool = False
    format: str | None = None
    to: Path | None = None
    junit: Path | None = None
    summary: Path | None = None
    groups: Path | None = None  # for one record's group tables, as CSV

    @classmethod
    def taken_from(cls, given: "Fields", **others: Any) -> Self:
        """Take its flags out of those that a command was `given`, which leaves the rest for the API."""
        from fairbench.reporting.render import choose_format

        output = cls(**{name: given.pop(name) for name in cls.__annotations__ if name in given}, **others)
        choose_format(output.to, output.format)
        if output.json and output.format and not output.to:
            raise InputError("--json and --format both want stdout. Add --to FILE for the report.")
        if output.groups and output.groups.suffix.lower() not in ("", ".csv", ".gz"):
            raise InputError(f"--groups writes CSV, not {output.groups.suffix}. End the name in .csv.")
        return output

    def show(
        self,
        given: Sequence["Fields"],
        view: "View",
        verdicts: Sequence["Verdict"] = (),
        entries: Sequence["Fields"] = (),
    ) -> None:
        """A leaderboard's `entries` go into the reports. JUnit and --json are about the runs that were made."""
        from fairbench.reporting.formats.junit import junit
        from fairbench.reporting.formats.markdown import job_summary
        from fairbench.reporting.render import render, write_report
        from fairbench.results.records import complete, to_json

        # Files first: a closed pipe ends the command.
        records = list(map(complete, given))
        shown = [*records, *map(complete, entries)]
        for path in write_report(shown, self.to, self.format, view, verdicts) if self.to else ():
            log.info(f"Wrote {path}")
        if self.groups:
            from fairbench.data.writing import write_csv
            from fairbench.reporting.formats.exports import group_frame

            write_csv(map(group_frame, records), self.groups)
            log.info(f"Wrote {self.groups}")
        if self.summary:
            try:
                self.summary.parent.mkdir(parents=True, exist_ok=True)
                with self.summary.open("a", encoding="utf-8") as stream:
                    stream.write(job_summary(shown, view, verdicts))
            except OSError as error:
                raise InputError(f"Cannot write {self.summary}: {error.strerror}.") from error
        if self.junit:  # last, so that it holds no pass if another file could not be written
            write_file(self.junit, junit(verdicts, records))
        if self.json:
            sys.stdout.write(to_json(records))
            for warning in dict.fromkeys(warning for record in records for warning in record.warnings):
                log.warning(warning)
            for verdict in verdicts:
                log.info(str(verdict))
        else:
            sys.stdout.write(render(shown, "terminal" if self.to else self.format or "terminal", view, verdicts))

    def name_models(self, paths: Sequence[object]) -> None:
        saved = [path for path in paths if path]
        if saved:
            line = f"Model: {saved[0]}" + (f" (and {len(saved) - 1} more beside it)" if len(saved) > 1 else "")
            log.info(line) if self.json else print(f"\n{printable(line)}")


def finish(records: Sequence["Fields"], verdicts: Sequence["Verdict"] = ()) -> None:
    """Exit with the code that the runs and the gates call for."""
    failed = [record for record in records if record["status"] == "failed"]
    for reason in dict.fromkeys(f"{each['method']} failed on {each['dataset']}: {each['reason']}" for each in failed):
        log.error(reason)
    if failed:
        raise typer.Exit(RUN_FAILED)
    if not all(verdict.passed for verdict in verdicts):
        raise typer.Exit(GATE_FAILED)
