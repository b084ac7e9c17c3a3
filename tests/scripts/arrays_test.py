"""Values with no timing, outputs under their names, and many tensors in one .npz, as NumPy reads them."""

import sqlite3
from contextlib import closing

import numpy as np
from running import FIXTURES, SAMPLES, ProgramTest

MODEL = SAMPLES / "cnn.onnx"


class Arrays(ProgramTest):
    output: str

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.call("run", MODEL, "-o", "timed", "--runs", "1", "--outputs", "outputs")
        (cls.output,) = (one["name"] for one in cls.document("tensor", "timed")["tensors"] if one["kind"] == "output")

    def test_a_folder_has_each_output_under_its_name_and_its_number(self) -> None:
        self.call("run", MODEL, "-o", "again", "--runs", "0", "--outputs", "outputs")
        self.call("tensor", "timed", self.output, "-o", "due.npy")
        for name in (self.output, "output_0"):
            np.testing.assert_array_equal(
                np.load(self.folder / f"outputs/{name}.npy"), np.load(self.folder / "due.npy")
            )
        self.call("diff", "timed", "outputs", "--tolerance", "0")

    def test_a_run_with_no_timing_has_the_same_values(self) -> None:
        self.call("run", MODEL, "-o", "values", "--runs", "0", "--outputs", "outputs.npz", "--tensors", "all.npz")
        with closing(sqlite3.connect(self.folder / "values")) as database:
            self.assertEqual(database.execute("SELECT kind FROM runs").fetchall(), [("values",)])
        self.call("check", "values")
        outputs, everything = np.load(self.folder / "outputs.npz"), np.load(self.folder / "all.npz")
        self.assertEqual(list(outputs), [self.output])
        np.testing.assert_array_equal(outputs[self.output], np.load(self.folder / "outputs/output_0.npy"))
        listed = self.document("tensor", "timed")["tensors"]
        self.assertEqual(list(everything), [one["name"] for one in listed])
        for one in listed:
            self.assertEqual(list(everything[one["name"]].shape), one["shape"])
            self.assertEqual(everything[one["name"]].max(), one["snapshot"]["max"])
        self.call("diff", "timed", "all.npz", "--tolerance", "0")
        self.assertEqual([path.name for path in self.folder.glob("outputs.npz*")], ["outputs.npz"])

    def test_a_recording_is_saved_by_pass_and_slot(self) -> None:
        capture = FIXTURES / "h100_pytorch.wgcap"
        slot = self.document("check", capture, status=1)["faults"][0]["slot"]
        self.call("tensor", capture, "--only", "pass217_*", "-o", "pass.npz")
        arrays = np.load(self.folder / "pass.npz")
        self.assertTrue(all(key.startswith("pass217_") for key in arrays))
        self.assertTrue(np.isnan(arrays[f"pass217_slot{slot}_after"].ravel()[3 * 64 + 5]))
        self.assertIn("no tensor matches", self.call("tensor", capture, "none", "-o", "none.npz", status=2).stderr)
        self.assertFalse((self.folder / "none.npz").exists())
