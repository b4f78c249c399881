"""Showing records and ending a command: results go to stdout, and everything else to stderr."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import typer

import fairbench
from fairbench.cli.ending import GATE_FAILED, RUN_FAILED
from fairbench.errors import InputError
from fairbench.files import write_file
from fairbench.progress import log
from fairbench.text import printable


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
    def taken_from(cls, given: dict[str, Any], **others: Any) -> Self:
        """Take its flags out of those that a command was `given`, which leaves the rest for the API."""
        from fairbench.reporting.render import choose_format

        output = cls(**{name: given.pop(name) for name in cls.__annotations__ if name in given}, **others)
        choose_format(output.to, output.format)
        if output.json and output.format and not output.to:
            raise InputError("--json and --format both want stdout. Add --to FILE for the report.")
        if output.groups and output.groups.suffix.lower() not in ("", ".csv", ".gz"):
            raise InputError(f"--groups writes CSV, not {output.groups.suffix}. End the name in .csv.")
        return output

    def show(self, result: "fairbench.Comparison") -> None:
        """A leaderboard's `entries` go into the reports. JUnit and --json are about the runs that were made."""
        from fairbench.reporting.formats.junit import junit
        from fairbench.reporting.formats.markdown import job_summary
        from fairbench.results.records import to_json

        records = result.completed[: len(result.records)]
        # Files first: a closed pipe ends the command.
        for path in result.save(self.to, self.format) if self.to else ():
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
                    stream.write(job_summary(result.completed, result.view, result.verdicts))
            except OSError as error:
                raise InputError(f"Cannot write {self.summary}: {error.strerror}.") from error
        if self.junit:  # last, so that it holds no pass if another file could not be written
            write_file(self.junit, junit(result.verdicts, records))
        if self.json:
            sys.stdout.write(to_json(records))
            for warning in dict.fromkeys(warning for record in records for warning in record.warnings):
                log.warning(warning)
            for verdict in result.verdicts:
                log.info(str(verdict))
        else:
            sys.stdout.write(result.report("terminal" if self.to else self.format or "terminal"))

    def name_models(self, paths: Sequence[object]) -> None:
        saved = [path for path in paths if path]
        if saved:
            line = f"Model: {saved[0]}" + (f" (and {len(saved) - 1} more beside it)" if len(saved) > 1 else "")
            log.info(line) if self.json else print(f"\n{printable(line)}")


def finish(result: "fairbench.Comparison") -> None:
    """Exit with the code that the runs and the gates call for."""
    for record in result.failed:  # a reason that several seeds share is printed once, as every message is
        place = record.get("planted", {}).get("table", record["dataset"])
        log.error(f"{record['method']} failed on {place}: {record['reason']}")
    if not result.passed:
        raise typer.Exit(RUN_FAILED if result.failed else GATE_FAILED)
