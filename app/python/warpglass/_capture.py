"""A capture, or a job's folder of them, as DataFrames, arrays and results."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._program import Error, PathLike, flags, run_json, version_of
from ._results import Check, Diff, Report, Result

# They take most of a second to load, which a script that only records or checks need not pay.
if TYPE_CHECKING:
    import numpy
    import pandas

Parameters = Sequence[object] | Mapping[str, object]


class _Analysed:
    """What captures and jobs share. A keyword is the command's flag: `slower_than=5` is `--slower-than 5`."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"warpglass.open({str(self.path)!r})"

    def report(self, **options: object) -> Report:
        """Where the time went, such as `report(by="module")`."""
        return Report("report", self.path, *flags(**options))

    def check(self, **options: object) -> Check:
        """The faults, earliest first. `kernels=True` also looks for races and overruns."""
        return Check("check", self.path, *flags(**options))

    def diff(self, other: PathLike, **options: object) -> Diff:
        """Judges `other` against this baseline, such as `diff(new, slower_than=5)`."""
        return Diff("diff", self.path, Path(other).absolute(), *flags(**options))

    @property
    def views(self) -> list[str]:
        """The names of the SQL views. Each is also an attribute: `capture.passes`."""
        raise NotImplementedError

    def sql(self, query: str, parameters: Parameters = ()) -> pandas.DataFrame:
        raise NotImplementedError

    def __getattr__(self, name: str) -> pandas.DataFrame:
        if name.startswith("_") or name == "path" or name not in self.views:
            raise AttributeError(f"a capture has no view or attribute {name!r}")
        return self.sql('SELECT * FROM "{}"'.format(name.replace('"', '""')))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.views]


class Capture(_Analysed):
    """One `.wgcap` file. Opening it changes nothing on disk."""

    _connection: sqlite3.Connection | None = None
    _version: tuple[int, ...] = ()

    def __reduce__(self) -> tuple[type[Capture], tuple[Path]]:
        return Capture, (self.path,)

    @property
    def _database(self) -> sqlite3.Connection:
        # The commands read the file as it is now, so the views must too. A file that has gone stays readable.
        version = version_of(self.path)
        if self._connection is None or version not in (self._version, ()):
            self._connection, self._version = self._connect(), version
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        # Warpglass vets the file before Python's SQLite runs any of its views.
        state = run_json("upgrade", self.path, "--dry-run")
        readable = self.path
        if state["upgraded"] or any(Path(f"{self.path.resolve()}-{side}").exists() for side in ("wal", "journal")):
            self._scratch = tempfile.TemporaryDirectory(prefix="warpglass-")
            readable = Path(self._scratch.name) / "copy.wgcap"
            run_json("upgrade", self.path, "--output", readable)
        database = sqlite3.connect(readable.as_uri() + "?immutable=1&mode=ro", uri=True, check_same_thread=False)
        database.execute("PRAGMA trusted_schema = OFF")
        database.text_factory = lambda text: text.decode(errors="replace")
        return database

    @property
    def views(self) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type = 'view' ORDER BY name"
        return [name for (name,) in self._database.execute(query)]

    @property
    def info(self) -> dict[str, str]:
        """The view `capture_info`."""
        return dict(self._database.execute("SELECT key, value FROM capture_info"))

    def rows(self, query: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        """As `sql`, without pandas."""
        return self._database.execute(query, _plain(parameters)).fetchall()

    def sql(self, query: str, parameters: Parameters = ()) -> pandas.DataFrame:
        """Runs a query on the views. Integers stay exact where a column has NULLs."""
        import pandas

        cursor = self._database.execute(query, _plain(parameters))
        names = [column[0] for column in cursor.description or ()]
        columns = list(zip(*cursor, strict=True)) or [()] * len(names)
        frame = pandas.DataFrame({index: _column(values) for index, values in enumerate(columns)})
        return frame.set_axis(names, axis="columns")

    def tensor(
        self,
        name: str | None = None,
        *,
        pass_id: int | None = None,
        slot: int | None = None,
        read_as: str | None = None,
        **options: object,
    ) -> numpy.ndarray[Any, Any]:
        """A tensor's values, by its name or by a pass's slot. `read_as` gives a type and shape, such as "f16:2x64"."""
        import numpy

        if name is None and pass_id is None:
            raise Error("a tensor needs a name, or a pass_id and a slot; the view `snapshots` lists them")
        chosen = flags(**{"pass": pass_id, "as": read_as}, slot=slot, **options)
        with tempfile.TemporaryDirectory(prefix="warpglass-") as scratch:
            file = Path(scratch) / "tensor.npy"
            run_json("tensor", "--output", file, *chosen, "--", self.path, *([] if name is None else [name]))
            values: numpy.ndarray[Any, Any] = numpy.load(file)
            return values

    def memory(self, **options: object) -> Result:
        """The peak, what holds it, and its growth."""
        return Result("memory", self.path, *flags(**options))

    def origin(self, pass_id: int, slot: int, index: int | Sequence[int]) -> Result:
        """Who wrote an element, back to its first cause."""
        axes = _plain_value(index)
        place = ",".join(map(str, axes)) if isinstance(axes, list | tuple) else axes
        return Result("origin", self.path, *flags(**{"pass": pass_id}, slot=slot, index=place))

    def close(self) -> None:
        """Lets go of the file. A later query opens it again."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None


class Job(_Analysed):
    """A folder with a capture for each rank or host."""

    @cached_property
    def captures(self) -> list[Capture]:
        return [Capture(path) for path in sorted(self.path.glob("*.wgcap"))]

    @property
    def views(self) -> list[str]:
        return self.captures[0].views

    def sql(self, query: str, parameters: Parameters = ()) -> pandas.DataFrame:
        """Runs the query on each capture. Ids count within one, so the first column, `capture`, has its file's name."""
        import pandas

        frames = {}
        for capture in self.captures:
            frames[capture.path.name] = capture.sql(query, parameters)
            capture.close()
        return pandas.concat(frames, names=["capture"]).reset_index(level="capture").reset_index(drop=True)


def _plain_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "dtype") else value


def _plain(parameters: Parameters) -> Parameters:
    """SQLite would take a NumPy number, such as a DataFrame's cell, for a blob, which equals no number."""
    if isinstance(parameters, Mapping):
        return {name: _plain_value(value) for name, value in parameters.items()}
    return [_plain_value(value) for value in parameters]


def _column(values: Sequence[object]) -> pandas.Series:
    import pandas

    has_null_integers = {type(value) for value in values} == {int, type(None)}
    return pandas.Series(values, dtype="Int64" if has_null_integers else None)


def open(path: PathLike) -> Capture | Job:
    """Opens a capture, or a job's folder. Raises `Error` for anything else."""
    opened: Capture | Job = Job(path) if Path(path).is_dir() else Capture(path)
    if isinstance(opened, Job) and not opened.captures:
        raise Error(f"{path} holds no captures")
    _ = opened.views
    return opened
