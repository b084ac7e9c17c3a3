import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import warpglass
from kernels import POWERS

HERE = Path(__file__).parent
OLD = HERE.parents[1] / "fixtures/format_1"
COMMAND = Path(sys.executable).with_name("warpglass")


def open_capture(path: Path) -> warpglass.Capture:
    capture = warpglass.open(path)
    assert isinstance(capture, warpglass.Capture)
    return capture


@pytest.fixture(scope="module")
def recorded(tmp_path_factory: pytest.TempPathFactory) -> warpglass.Capture:
    path = tmp_path_factory.mktemp("recorded") / "-a b?#%.wgcap"
    program = [sys.executable, str(HERE / "kernels.py")]
    subprocess.run([COMMAND, "record", "-o", path, "--buffers", "all", "--", *program], check=True)
    return open_capture(path)


def test_the_command_records_a_program_whose_tensor_comes_back(recorded: warpglass.Capture) -> None:
    np.testing.assert_array_equal(recorded.tensor(pass_id=1, slot=1), 1 / POWERS)
    assert recorded.tensor(pass_id=1, slot=0, before=True, read_as="f32:8x8").tolist() == POWERS.reshape(8, 8).tolist()


def test_views_are_frames(recorded: warpglass.Capture) -> None:
    assert recorded.passes[["id", "grid_x"]].values.tolist() == [[1, 1]] and "divide" in recorded.passes.name[0]
    assert list(recorded.losses.columns) == ["kind", "count", "detail"]
    assert recorded.sql("SELECT ? AS n UNION ALL SELECT NULL", [2**60 + 1]).n[0] == 2**60 + 1
    assert recorded.info["complete"] == "1"
    with pytest.raises(AttributeError, match="no view"):
        _ = recorded.pases


def test_a_cell_of_a_frame_can_be_a_parameter(recorded: warpglass.Capture) -> None:
    cell = recorded.passes.id[0]
    assert len(recorded.sql("SELECT * FROM passes WHERE id = ?", [cell])) == 1
    assert recorded.rows("SELECT :cell", {"cell": cell}) == [(1,)]
    assert len(pickle.loads(pickle.dumps(recorded)).passes) == 1


def test_a_replaced_file_is_not_mixed_with_the_old_one(recorded: warpglass.Capture, tmp_path: Path) -> None:
    capture = open_capture(Path(shutil.copy(recorded, tmp_path / "a.wgcap")))
    check = capture.check()
    Path(shutil.copy(OLD / "vulkan.wgcap", tmp_path)).replace(capture.path)
    assert len(capture.passes) == len(open_capture(OLD / "vulkan.wgcap").passes) > 1
    assert check and "has changed" in repr(check)


def test_results_draw_themselves(recorded: warpglass.Capture) -> None:
    assert "divide" in repr(recorded.report())
    model = open_capture(OLD / "model.wgcap")
    assert "&lt;table" in model.report()._repr_html_() and "MatMul" in model.report(by="operator")._repr_html_()
    assert recorded.check() and "No fault" in recorded.check()._repr_html_()
    assert recorded.diff(recorded, tolerance=0) and "Identical in 1 tensor" in recorded.diff(recorded)._repr_html_()
    timed = open_capture(OLD.parent / "h100_pytorch.wgcap")
    assert "Time: same" in (page := timed.diff(timed)._repr_html_()) and "<table>" in page


def test_an_old_capture_has_the_new_views_and_stays_as_it_is(tmp_path: Path) -> None:
    path = Path(shutil.copy(OLD / "vulkan.wgcap", tmp_path))
    capture = open_capture(path)
    assert "iteration" in capture.passes
    check = capture.check()
    assert not check and [(fault["kind"], fault["pass"]) for fault in check.faults] == [("nan", 7)]
    assert ">nan</td>" in check._repr_html_()
    assert path.read_bytes() == (OLD / "vulkan.wgcap").read_bytes() and list(tmp_path.iterdir()) == [path]


def test_a_name_is_never_markup(recorded: warpglass.Capture, tmp_path: Path) -> None:
    path = Path(shutil.copy(recorded, tmp_path / "renamed.wgcap"))
    subprocess.run([COMMAND, "rename", path, recorded.kernels.name[0], "<img src=x>"], check=True)
    capture = open_capture(path)
    assert "<img" not in capture.diff(capture)._repr_html_() + capture.report()._repr_html_()


def test_a_folder_is_a_job(recorded: warpglass.Capture, tmp_path: Path) -> None:
    for name in ("a.wgcap", "b.wgcap"):
        shutil.copy(recorded, tmp_path / name)
    passes = warpglass.open(tmp_path).passes
    assert passes[["capture", "id"]].values.tolist() == [["a.wgcap", 1], ["b.wgcap", 1]]
    job = warpglass.open(tmp_path)
    assert job.report().findings == job.report()["job"]["findings"]
    assert "<pre>" in job.diff(job)._repr_html_() and "No fault" in job.check()._repr_html_()


def test_bad_input_names_its_cause(recorded: warpglass.Capture, tmp_path: Path) -> None:
    with pytest.raises(warpglass.Error, match="holds no captures"):
        warpglass.open(tmp_path)
    (tmp_path / "text.wgcap").write_text("text")
    with pytest.raises(warpglass.Error, match="not a Warpglass capture"):
        warpglass.open(tmp_path / "text.wgcap")
    with pytest.raises(warpglass.Error, match="nothing"):
        recorded.tensor("--nothing")
    with pytest.raises(warpglass.Error, match="--no-such-flag"):
        recorded.report(no_such_flag=True)
