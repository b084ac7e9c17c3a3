"""`export --to parquet`, and its queries in DuckDB and Spark against `report`."""

import os
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import chdir, closing
from pathlib import Path
from typing import Any

import duckdb
from pyspark.sql import SparkSession
from running import FIXTURES, SAMPLES, ProgramTest, training_trace

MODULE = "Lin'e\"ar;é_0"
Query = Callable[[str], list[tuple[Any, ...]]]


def in_duckdb(export: Path) -> Query:
    connection = duckdb.connect()

    def query(text: str) -> list[tuple[Any, ...]]:
        with chdir(export):
            connection.execute((export / "sql/duckdb_views.sql").read_text())
            return connection.execute(text).fetchall()

    return query


class Parquet(ProgramTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        (cls.folder / "traces").mkdir()
        for rank in range(3):
            (cls.folder / f"traces/{rank}.json").write_text(training_trace(rank, 3, slow_rank=1, module=MODULE))
        cls.call("import", "traces", "-o", "job")
        cls.call("export", "job", "--to", "parquet", "-o", "job.parquet")

    def shipped(self, name: str) -> str:
        return (self.folder / f"job.parquet/sql/{name}.sql").read_text()

    def check_job(self, query: Query) -> None:
        ranks = query(self.shipped("straggler"))
        self.assertEqual(ranks, [(1, 6, 300_000, 0), (0, 6, 300_000, 2_400_000), (2, 6, 300_000, 2_400_000)])
        modules: dict[str, float] = dict(query(self.shipped("time_by_module")))
        self.assertEqual(modules, {MODULE: 6 * 1_300_000, "(none)": 6 * 950_000})

        report = self.document("report", "job", "--by", "module")
        self.assertEqual(ranks[0][0], report["job"]["straggler"]["rank"])
        reported = [(one["rank"], one["transfer_ns"], one["waiting_ns"]) for one in report["job"]["ranks"]]
        self.assertCountEqual([(rank, transfer, waiting) for rank, _, transfer, waiting in ranks], reported)
        self.assertEqual(modules, {row["name"]: row["total_ns"] for row in report["roll_up"]})

    def test_duckdb_agrees_with_report(self) -> None:
        self.check_job(in_duckdb(self.folder / "job.parquet"))

    def test_spark_agrees_with_report(self) -> None:
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
        settings |= {"spark.sql.shuffle.partitions": "1", "spark.sql.codegen.wholeStage": "false"}
        settings |= {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1"}
        with chdir(self.folder / "job.parquet"):
            with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
                spark.sparkContext.setLogLevel("ERROR")
                for statement in self.shipped("spark_views").splitlines()[1:]:
                    spark.sql(statement)
                self.check_job(lambda text: [tuple(row) for row in spark.sql(text).collect()])

    def test_every_view_holds_the_rows_that_sqlite_gives(self) -> None:
        self.call("run", SAMPLES / "cnn.onnx", "-o", "model", "--runs", "2", "--weights", "int8", "--check")
        for name in ("vulkan", "cuda", "model"):
            self.call("upgrade", FIXTURES / f"format_1/{name}.wgcap", "-o", f"old_{name}")
        for capture in ("model", "old_vulkan", "old_cuda", "old_model"):
            self.call("export", capture, "--to", "parquet", "-o", "one.parquet", "--force")
            with closing(sqlite3.connect(self.folder / capture)) as database, duckdb.connect() as engine:
                for (view,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall():
                    names = [row[1] for row in database.execute(f"PRAGMA table_info({view})") if row[1] != "rank"]
                    columns = ", ".join(f'"{name}"' for name in names)
                    due = database.execute(
                        f"SELECT {columns} FROM {view}".replace('"content"', "CAST(content AS BLOB)")
                    )
                    found = engine.execute(f"SELECT {columns} FROM '{self.folder}/one.parquet/{view}/*/*.parquet'")
                    self.assertEqual(Counter(found.fetchall()), Counter(due.fetchall()), f"{view} of {capture}")

    def test_a_model_counts_with_the_medians_of_its_runs(self) -> None:
        self.call("run", SAMPLES / "transformer.onnx", "-o", "timed", "--runs", "4", "--buffers", "stats")
        self.call("export", "timed", "--to", "parquet", "-o", "timed.parquet")
        found: dict[str, float] = dict(in_duckdb(self.folder / "timed.parquet")(self.shipped("time_by_module")))
        rows = self.document("report", "timed", "--by", "module")["roll_up"]
        self.assertEqual(found, {row["name"]: row["total_ns"] for row in rows})

    def test_a_capture_of_several_ranks_is_split(self) -> None:
        self.call("upgrade", FIXTURES / "format_1/import.wgcap", "-o", "host")
        with closing(sqlite3.connect(self.folder / "host")) as database, database:
            database.execute("DELETE FROM process")
            database.execute("INSERT INTO process (id, pid, host, rank) VALUES (1, 1, '', 4), (2, 2, '', 5)")
            database.execute("UPDATE queue SET process = 1")
            database.execute("INSERT INTO queue SELECT max(id) + 1, 'other', 0, 2, 0 FROM queue")
            database.execute("UPDATE pass SET queue = (SELECT max(id) FROM queue) WHERE duration_ns = 200000")
        self.call("export", "host", "--to", "parquet", "-o", "host.parquet")
        found = in_duckdb(self.folder / "host.parquet")("SELECT rank, sum(duration_ns) FROM passes GROUP BY 1")
        self.assertCountEqual(found, [(4, 110_000), (5, 200_000)])

    def test_a_damaged_capture_costs_only_its_own_rank(self) -> None:
        shutil.copytree(self.folder / "job", self.folder / "damaged")
        os.truncate(self.folder / "damaged/2.wgcap", 5000)
        done = self.call("export", "damaged", "--to", "parquet", "-o", "damaged.parquet", status=2)
        self.assertIn("2.wgcap is damaged", done.stderr)
        found = in_duckdb(self.folder / "damaged.parquet")("SELECT rank, count(*) FROM passes GROUP BY 1")
        self.assertCountEqual(found, [(0, 18), (1, 18)])

    def test_the_captures_own_views_do_not_run(self) -> None:
        self.call("upgrade", FIXTURES / "format_1/import.wgcap", "-o", "changed")
        with closing(sqlite3.connect(self.folder / "changed")) as database:
            database.executescript("DROP VIEW passes; CREATE VIEW passes AS SELECT 1 AS id")
        self.assertEqual(
            self.document("export", "changed", "--to", "parquet", "-o", "changed.parquet")["pass_count"], 3
        )

    def test_nothing_else_is_replaced_and_a_failure_leaves_nothing(self) -> None:
        def refusal(folder: str, *flags: str, status: int = 2, **options: str) -> str:
            return self.call("export", "job", "--to", "parquet", "-o", folder, *flags, status=status, **options).stderr

        self.assertIn("--force", refusal("job.parquet"))
        self.assertIn("holds other files", refusal("traces", "--force"))
        self.assertIn("pip install pyarrow", refusal("new", status=3, python=str(self.folder / "no-python")))
        bare = self.folder / "bare-python"
        bare.write_text('#!/bin/sh\nexec python3 -I -S "$@"\n')
        bare.chmod(0o755)
        self.assertIn("No module named 'pyarrow'", refusal("job.parquet", "--force", status=3, python=str(bare)))
        self.assertFalse((self.folder / "new").exists())
        self.assertEqual(in_duckdb(self.folder / "job.parquet")("SELECT count(*) FROM passes"), [(54,)])
