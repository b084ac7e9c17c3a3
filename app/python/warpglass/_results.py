"""The answers of commands, as objects that print as on a terminal and draw themselves in a notebook."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._program import PathLike, run, run_json, version_of

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]

_MOST_DRAWN_ROWS = 20


class Result:
    """A command's JSON is in `data`, and `result["key"]` reads it."""

    def __init__(self, command: str, *words: PathLike) -> None:
        self._command, self._words = command, words
        self.data = run_json(self._command, *self._words)
        self._versions = {word: version_of(word) for word in words if isinstance(word, Path)}

    @property
    def _is_current(self) -> bool:
        return all(version_of(path) == version for path, version in self._versions.items())

    @property
    def ok(self) -> bool:
        """Whether the command's exit status is 0."""
        return bool(self.data["exit_status"] == 0)

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def frame(self, key: str) -> pandas.DataFrame:
        """One of the JSON's lists as a table."""
        import pandas

        return pandas.json_normalize(self.data[key])

    @cached_property
    def text(self) -> str:
        """What the command prints."""
        if not self._is_current:
            return f"The capture has changed since this {self._command}, whose result is still in `.data`."
        done = run(self._command, *self._words)
        return (done.stdout + done.stderr).rstrip()

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>"


class Report(Result):
    @property
    def findings(self) -> list[Row]:
        return list(self.data.get("job", self.data)["findings"])

    def _repr_html_(self) -> str:
        # The page has its own tables, so it cannot follow `by`.
        if any(str(word).startswith("--by=") for word in self._words) or not self._is_current:
            return super()._repr_html_()
        page = html.escape(run(self._command, *self._words, "--html=-").stdout)
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 42em; border: 0"></iframe>'


class Check(Result):
    """It is true only if there is no fault and the coverage allows that verdict."""

    @property
    def faults(self) -> list[Row]:
        return list(self.data["faults"])

    @property
    def warnings(self) -> list[Row]:
        return list(self.data["warnings"])

    def _repr_html_(self) -> str:
        coverage = self.data["coverage"]
        verdict = "Faults were found" if self.faults else "No fault" if self.ok else "The check did not pass"
        found = [("fault", row) for row in self.faults] + [("warning", row) for row in self.warnings]
        rows = (
            (severity, row["kind"], row.get("pass"), _place_of(row), _line_of(row), _words_of(row))
            for severity, row in found
        )
        examined = f"Passes examined: {coverage['examined_passes']}." if "examined_passes" in coverage else ""
        return (
            _heading(verdict, self.ok)
            + _table(("Severity", "Kind", "Pass", "Where", "Line", "What"), rows)
            + _paragraph(coverage["reason"] or examined)
            + _in_full(self.text)
        )


class Diff(Result):
    """It is false if a gate such as `slower_than` or `tolerance` failed."""

    def _repr_html_(self) -> str:
        if "pairs" in self.data:  # Of two jobs.
            return super()._repr_html_()
        time = self.data["time"]
        groups = sorted(self.data["groups"], key=lambda group: -abs(group["change_ns"] or 0))
        rows = (
            (row["name"], _time(row["a_ns"]), _time(row["b_ns"]), _percent(row["change_percent"]), row["verdict"])
            for row in groups
        )
        is_timed = time["verdict"] != "unknown"
        title = f"Time: {time['verdict']} {_percent(time['change_percent'])}" if is_timed else "No verdict on the time"
        return (
            _heading(title, self.ok)
            + _table(("Group", "A", "B", "Change", "Verdict"), rows if is_timed else ())
            + _in_full(self.text, is_open=not (is_timed and self.ok))
        )


def _place_of(fault: Row) -> str:
    ranks = ", ".join(f"rank {rank}" for rank in fault.get("ranks", ()))
    return ", ".join(filter(None, (ranks, fault.get("scope") or fault.get("group"))))


def _words_of(fault: Row) -> str:
    return ". ".join(filter(None, (fault.get("title"), fault.get("detail"))))


def _line_of(fault: Row) -> str:
    in_kernel = f"{fault['file'] or 'line '}:{fault['line']}" if fault.get("line") else None
    return ", ".join(filter(None, (fault.get("source"), in_kernel)))


def _time(duration_ns: float | None) -> str:
    return "" if not duration_ns else f"{duration_ns / 1000:,.1f} µs"


def _percent(change: float | None) -> str:
    return "" if change is None else f"{change:+.1f}%"


def _heading(text: str, is_good: bool) -> str:
    return f'<h4 style="color: {"inherit" if is_good else "#d1242f"}">{html.escape(text)}</h4>'


def _paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def _in_full(text: str, is_open: bool = False) -> str:
    return f"<details{' open' if is_open else ''}><summary>In full</summary><pre>{html.escape(text)}</pre></details>"


def _table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (html.escape("" if cell is None else str(cell)) for cell in cells)
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts) + "</tr>"

    listed = list(rows)
    if not listed:
        return ""
    body = "".join(line("td", row) for row in listed[:_MOST_DRAWN_ROWS])
    rest = len(listed) - _MOST_DRAWN_ROWS
    return f"<table>{line('th', titles)}{body}</table>" + (_paragraph(f"And {rest} more.") if rest > 0 else "")
