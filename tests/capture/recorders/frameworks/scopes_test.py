"""Records programs through the stand-in recorder, and reads their scopes and stacks from the capture.

The programs run in the interpreter that runs this. WARPGLASS_TEST_BUILD names the build folder.
"""

import importlib.util
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["WARPGLASS_TEST_BUILD"])


@dataclass
class Pass:
    id: int
    kernel: str
    group: str
    scopes: list[str]  # "kind name", the outermost first
    path: str
    forward: str  # "name in path"
    frames: list[tuple[str, int, str]]

    def line_in(self, file: str) -> int:
        return next(line for path, line, _ in self.frames if Path(path).name == file)


def marked_line(file: str, mark: str) -> int:
    lines = (HERE / file).read_text(encoding="utf-8").splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# [{mark}]"))


class RecordingTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def record(self, *command: Any, flags: Sequence[str] = ()) -> list[Pass]:
        capture = self.folder / "run.wgcap"
        environment = dict(os.environ, TORCHINDUCTOR_CACHE_DIR=str(self.folder))
        words = [BUILD / "bin/warpglass", "record", "--force", "-o", capture, *flags, "--", *command]
        done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=300, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn("Exception", done.stderr)
        self.database = sqlite3.connect(capture)
        self.addCleanup(self.database.close)
        query = """SELECT p.id, k.name, g.name, scope_id, stack_id FROM passes p
                   JOIN kernels k ON k.id = kernel_id JOIN kernel_groups g ON g.id = group_id ORDER BY p.id"""
        return [self.read_pass(*row) for row in self.rows(query)]

    def rows(self, query: str, *values: Any) -> list[Any]:
        return self.database.execute(query, values).fetchall()

    def read_pass(self, number: int, kernel: str, group: str, scope: int, stack: int) -> Pass:
        frames = self.rows("SELECT file, line, function FROM frames WHERE stack_id = ? ORDER BY depth", stack)
        found = Pass(number, kernel, group, [], "", "", frames)
        query = "SELECT parent_id, kind, name, coalesce(path, ''), forward_id FROM scopes WHERE id = ?"
        while scope:
            scope, kind, name, path, forward = self.rows(query, scope)[0]
            if not found.scopes:
                found.path = path
                found.forward = "".join(f"{row[2]} in {row[3]}" for row in self.rows(query, forward))
            found.scopes.insert(0, f"{kind} {name}")
        return found


class Native(RecordingTest):
    def test_each_path_of_calls_has_its_own_lines(self) -> None:
        passes = self.record(BUILD / "tests/native_program")
        self.assertEqual(len(passes), 10)
        for each in passes:
            lines = [str(line) for file, line, _ in each.frames if file == str(HERE / "native_program.cpp")]
            self.assertEqual(lines, each.kernel.split())
        self.assertEqual([function for _, _, function in passes[0].frames[:4]], ["inlined", "shared", "left", "main"])


class Python(RecordingTest):
    def run_program(self, name: str) -> list[Pass]:
        return self.record(sys.executable, HERE / "python_programs.py", name)

    def test_stacks_are_pythons_own(self) -> None:
        passes = self.run_program("stacks")
        self.assertEqual(len(passes), 421)
        for each in passes:
            frames = [f"{Path(file).name}:{line}:{function}" for file, line, function in each.frames]
            self.assertEqual(frames, each.kernel.split())
        self.assertEqual(self.rows("SELECT count(DISTINCT stack_id) FROM passes"), [(25,)])

    def test_daemon_threads_may_launch_while_python_exits(self) -> None:
        self.assertEqual(self.run_program("daemon_threads")[0].frames[0][2], "launch_forever")

    def test_a_pause_between_launches_has_its_line(self) -> None:
        self.run_program("pause")
        query = """SELECT line FROM events JOIN frames USING (stack_id) WHERE kind = 'host' AND depth = 0
                   GROUP BY line ORDER BY sum(duration_ns) DESC"""
        self.assertEqual(self.rows(query)[0], (marked_line("python_programs.py", "pause"),))

    def test_open_ranges_are_found_on_this_pythons_stack(self) -> None:
        self.assertEqual(
            [each.kernel for each in self.run_program("early_ranges")], ["outer", "middle", "inner", "kernel"]
        )

    def test_an_unknown_pytorch_keeps_names_and_stacks(self) -> None:
        (only,) = self.run_program("unknown_torch")
        self.assertEqual(only.scopes, ["operator aten::mm"])
        self.assertEqual(only.frames[0][1], marked_line("python_programs.py", "unknown"))
        self.assertIn("operators have no shapes", str(self.rows("SELECT * FROM notices")))


@unittest.skipUnless(importlib.util.find_spec("torch"), "this Python has no PyTorch")
class PyTorch(RecordingTest):
    FILE = "torch_programs.py"

    def run_program(self, name: str, *arguments: Any) -> list[Pass]:
        passes = self.record(sys.executable, HERE / self.FILE, name, *arguments)
        self.assertNotIn("PyTorch", str(self.rows("SELECT * FROM notices")))
        return passes

    def assert_at(self, found: Pass, mark: str) -> None:
        self.assertEqual(found.line_in(self.FILE), marked_line(self.FILE, mark), found)

    def test_a_training_step(self) -> None:
        passes = self.run_program("training")
        modules = ["module Network", "module model", "module layers.0", "module mlp"]
        operators = ["operator aten::linear", "operator aten::matmul", "operator aten::mm"]
        self.assertEqual(passes[0].scopes, [*modules, "module gate_proj", *operators])
        self.assertEqual((passes[0].path, passes[0].group), ("model.layers.0.mlp.gate_proj", "aten::mm"))
        self.assert_at(passes[0], "gate")
        self.assertEqual(passes[1].scopes, [*modules, "range activation", "operator aten::tanh"])
        self.assert_at(passes[1], "tanh")

        backward = passes[6]
        self.assertEqual(backward.scopes[-2:], ["operator MmBackward0", "operator aten::mm"])
        self.assertEqual(backward.path, "model.layers.1.mlp.down_proj")
        self.assertEqual(backward.forward, "aten::mm in model.layers.1.mlp.down_proj")
        self.assert_at(backward, "down")
        self.assertEqual(passes[8].forward, "aten::tanh in model.layers.1.mlp")
        self.assert_at(passes[8], "tanh")

        accumulating = [each.path for each in passes if "operator torch::autograd::AccumulateGrad" in each.scopes]
        self.assertEqual(accumulating[:2], ["model.layers.1.mlp.down_proj", "model.layers.1.mlp.gate_proj"])
        self.assertEqual(passes[-1].scopes, ["range Optimizer.step#SGD.step", "operator aten::add_"])
        self.assert_at(passes[-1], "step")

        # The second and third steps share all their scopes and stacks.
        contexts = self.rows("SELECT scope_id, stack_id FROM passes ORDER BY id")
        self.assertEqual(contexts[-23:], contexts[-46:-23])
        self.assertEqual(self.rows("SELECT * FROM labels"), [])

    def test_iterations_are_counted_with_and_without_an_optimiser(self) -> None:
        for job in ("training", "inference"):
            self.record(sys.executable, HERE / self.FILE, "long_job", job, flags=["--iterations", "6:7"])
            query = """SELECT s.path, a.value FROM passes p JOIN scopes s ON s.id = scope_id
                       JOIN arguments a ON pass_id = p.id AND a.name = 'Input Dims'
                       WHERE s.name = 'Doubled' ORDER BY p.id"""
            expected = [(f"model.layers.{layer}.mlp", f"[[{rows}, 8]]") for rows in (6, 7) for layer in (0, 1)]
            self.assertEqual(self.rows(query), expected, job)

    def test_inputs_are_as_in_the_profilers_trace(self) -> None:
        trace = self.folder / "trace.json"
        passes = self.run_program("inputs", trace)
        kernels = {each.kernel for each in passes}
        self.assertEqual(len(kernels), 6)
        events = [each for each in json.loads(trace.read_text())["traceEvents"] if each.get("name") in kernels]
        self.assertEqual(len(events), len(passes))
        for found, event in zip(passes, sorted(events, key=lambda each: each["ts"])):
            names = ["Input Dims", "Input type"] + ["Concrete Inputs"] * ("conv" in found.kernel)
            expected = {name: json.dumps(event["args"][name]).replace('"', "") for name in names}
            self.assertEqual(dict(self.rows("SELECT name, value FROM arguments WHERE pass_id = ?", found.id)), expected)

    def test_a_function_with_its_own_kernels(self) -> None:
        forward, backward = self.run_program("own_function")
        self.assertEqual(forward.scopes, ["module Sequential", "module 1", "operator Doubled"])
        self.assert_at(forward, "own forward")
        self.assertEqual((backward.path, backward.forward), ("1", "Doubled in 1"))
        self.assert_at(backward, "own backward")

    def test_checkpoints_keep_their_paths(self) -> None:
        paths = [each.path for each in self.run_program("checkpoints")]
        self.assertEqual(paths, [f"model.layers.{number}.mlp" for number in (0, 1, 1, 0)])

    def test_a_freed_module_leaves_no_name_behind(self) -> None:
        paths = [each.path for each in self.run_program("reused_addresses")]
        self.assertEqual(paths, [f"child_{number}" for number in range(10)])

    def test_ranges_may_overlap_and_end_on_other_threads(self) -> None:
        scopes = [each.scopes for each in self.run_program("overlapping_ranges")]
        self.assertEqual(scopes, [["range first", "range second"], ["range second"], []])

    def test_awkward_programs_run_as_they_do_alone(self) -> None:
        passes = self.run_program("awkward")
        self.assertEqual([each.scopes for each in passes if each.kernel == "after_error"], [[]])
        paths = [each.path for each in passes if each.kernel == "aten::mm" and each.path]
        self.assertEqual(len(paths), 3 * 20 * 11)
        self.assertEqual(len(set(paths)), 4)

    def test_compiled_kernels_have_their_source_lines(self) -> None:
        passes = self.run_program("compiled")
        # Inductor writes a C++ kernel's call under the next operator's line, so only the matmuls are compared.
        matmuls = [each for each in passes if each.kernel == "aten::mm"]
        for found, mark in zip(matmuls, ["gate", "down", "down", "down", "gate"]):
            self.assert_at(found, mark)
        self.assertEqual([bool(each.forward) for each in passes], [False] * 3 + [True] * 4)
        self.assertEqual({each.path for each in passes}, {"Sequential"})
        self.assertIn("tanh", passes[1].group)

    def test_ranges_that_were_open_before_the_recorder_came_are_seen(self) -> None:
        ranges = ["range outer", "range inner", "range decorated"]
        self.assertEqual(
            [each.scopes for each in self.run_program("early_ranges")], [ranges, ranges[:2], ranges[:1], []]
        )
        chosen = self.record(sys.executable, HERE / self.FILE, "early_ranges", flags=["--range", "inner"])
        self.assertEqual([each.kernel for each in chosen], ["first", "second"])

    def test_an_expanded_input_has_its_strides(self) -> None:
        self.run_program("expanded")
        strides = self.rows("SELECT value FROM arguments WHERE name = 'Input Strides' ORDER BY pass_id")
        self.assertEqual(strides, [("[[], [0, 1]]",), ("[[3, 0, 3, 3, 3, 1], []]",)])

    def test_a_triton_kernel_is_named_for_its_operators(self) -> None:
        first, second = self.run_program("generated_for_triton")
        self.assertEqual(first.scopes, ["operator aten::add + aten::rsqrt"])
        self.assertEqual(first.frames[:2], [("/a b/norm.py", 7, "norm"), ("model.py", 41, "forward")])
        self.assertEqual(second.scopes, ["operator triton_poi_fused_1"])


if __name__ == "__main__":
    unittest.main()
