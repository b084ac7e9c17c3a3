"""Holds each command's real output to the schema that `warpglass schema` prints, with no key left undocumented."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from running import FIXTURES, SAMPLES, ProgramTest, training_trace

EDIT = """#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer Data { float data[]; };
void main() { data[gl_GlobalInvocationID.x] = 1; }
"""
OLD = FIXTURES / "format_1"

# In order, since the first ones write the captures.
CASES = f"""
devices
operators
inputs {SAMPLES}/transformer.onnx
nodes {SAMPLES}/cnn.onnx
run {SAMPLES}/cnn.onnx -o cnn --runs 2 --tune on --tune-seconds 1 --weights int8
run {SAMPLES}/overflow.onnx -o overflow --runs 0 --precision fp16 --check
record -o nothing -- true
import trace.json -o trace
import traces -o job
upgrade {OLD}/vulkan.wgcap -o vulkan
upgrade {FIXTURES}/h100_pytorch.wgcap -o torch
index vulkan
rename trace forward renamed
report trace --by module
report trace --by iteration
report trace --by operator --tree
report trace --html page.html
report torch
report job
report job --by module
check overflow --errors
check torch
check vulkan --kernels
check job
origin torch --pass 219
diff cnn cnn --slower-than 5 --tolerance 0
diff {OLD}/model.wgcap overflow
diff vulkan torch
diff trace trace
diff job job
passes trace
passes trace --pass 2
passes vulkan --pass 2
tensor cnn
tensor cnn --pass 1 --slot 0
tensor cnn probabilities --trace 0
tensor cnn -o cnn.npz
diff cnn cnn.npz --tolerance 0
tensor vulkan
tensor torch --pass 217 --slot 1
roofline cnn
roofline trace
tuning cnn
code cnn --pass 1
code cnn --pass 1 --list
code cnn --pass 1 --stage spirv --mix
code {FIXTURES}/triton_matmul_sm90.ptx --needs
code broken.comp --stage spirv
replay vulkan --pass 2
replay vulkan --pass 2 --source edit.comp
debug vulkan --pass 2 --thread 1
debug vulkan --pass 2 --thread 1 --at 1
tiles --shape 32x48
tiles cnn --pass 1
tiles --calls calls.cce
extract vulkan --pass 2 -o one
export trace --to csv -o trace.csv
export job --to parquet -o parquet
memory cnn
memory {OLD}/model.wgcap
fp16 {SAMPLES}/cnn.onnx -o half.onnx
shrink {SAMPLES}/overflow.onnx -o shrunk --precision fp16
report job --html job.html
conformance cases --device cpu
"""


def closed(schema: Any) -> Any:
    """The same, but an object may have no further key."""
    if isinstance(schema, list):
        return [closed(one) for one in schema]
    if not isinstance(schema, dict):
        return schema
    more = {"additionalProperties": False} if "required" in schema and "properties" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | more


def actions_in(document: Any) -> list[Any]:
    entries = [entry for key in ("findings", "faults", "warnings") for entry in document.get(key, [])]
    return [action for entry in entries for action in entry.get("actions", [])]


class Schemas(ProgramTest):
    documents: dict[str, Any]

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        files = {f"traces/{rank}.json": training_trace(rank, 2, slow_rank=1) for rank in range(2)}
        files |= {"trace.json": training_trace(0, 1, slow_rank=1), "edit.comp": EDIT, "broken.comp": "#version 450\n?"}
        files |= {
            "calls.cce": "load_gm_to_ca(dst, src, 6, 200, 2, 2, 0, dec);",
            "cases/bad/model.onnx": "?",
            "cases/bad/test_data_set_0/output_0.pb": "?",
        }
        for name, text in files.items():
            (cls.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (cls.folder / name).write_text(text)
        cls.documents = {case: cls.document(*case.split(), status=None) for case in CASES.strip().splitlines()}

    def mistakes(self, command: str, document: Any) -> list[str]:
        schema = json.loads(self.call("schema", command).stdout)
        Draft202012Validator.check_schema(schema)
        errors = list(Draft202012Validator(closed(schema)).iter_errors(document))
        return [f"{one.json_path}: {one.message[-200:]}" for error in errors for one in error.context or [error]][:8]

    def test_each_output_fits_its_schema(self) -> None:
        for case, document in self.documents.items():
            with self.subTest(case):
                self.assertNotEqual(document["schema"], "warpglass.error", document.get("error"))
                self.assertEqual(self.mistakes(case.split()[0], document), [])

    def test_a_failure_fits_its_schema(self) -> None:
        self.assertEqual(self.mistakes("error", self.document("check", "none", status=2)), [])

    def test_each_command_has_a_case(self) -> None:
        listed = re.findall(r"^  ([a-z0-9]+) ", self.call("--help").stdout, re.MULTILINE)
        self.assertEqual(set(listed) - {"view", "schema"}, {case.split()[0] for case in self.documents})

    def test_the_commands_of_actions_run(self) -> None:
        cases = ("check torch", "check overflow --errors", "report torch", "report trace --by module", "report job")
        commands = {tuple(one.get("command", ())) for case in cases for one in actions_in(self.documents[case])} - {()}
        self.assertLessEqual({"check", "origin", "passes", "tensor"}, {command[1] for command in commands})
        for command in commands:
            self.assertNotIn("error", json.loads(self.call(*command[1:], status=None).stdout), command)

    def test_a_small_limit_leaves_actions_whole(self) -> None:
        cut = self.document("check", "torch", "--json-limit", "1", status=1)
        self.assertEqual(cut["faults"][0]["actions"], self.documents["check torch"]["faults"][0]["actions"])

    def test_the_flags_of_an_action_mend_the_fault(self) -> None:
        actions = self.documents["check overflow --errors"]["faults"][0]["actions"]
        (flags,) = (action["flags"] for action in actions if action["kind"] == "rerun")
        self.call("run", SAMPLES / "overflow.onnx", "-o", "mended", "--runs", "0", "--precision", "fp16", *flags)
        self.assertEqual(self.document("check", "mended")["faults"], [])

    def test_the_manual_lists_each_change(self) -> None:
        manual = (Path(__file__).parents[2] / "docs/json.md").read_text()
        changes = {one.get("change") for document in self.documents.values() for one in actions_in(document)} - {None}
        self.assertTrue(changes)
        for change in changes:
            self.assertIn(f"`{change}`", manual)

    def test_a_warning_fails_only_when_asked(self) -> None:
        self.call("upgrade", OLD / "model.wgcap", "-o", "warned")
        with closing(sqlite3.connect(self.folder / "warned")) as database, database:
            database.execute("UPDATE fault SET severity = 1 WHERE severity = 2")
        self.assertTrue(self.document("check", "warned")["warnings"])
        self.call("check", "warned", "--fail-on", "warning", status=1)
        self.call("check", "cnn", "--fail-on", "warning")
