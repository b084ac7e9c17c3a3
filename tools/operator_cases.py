"""Writes ONNX's own operator cases, from the onnx package, as cases for `warpglass conformance`.

Cases with strings, sequences or optionals among their inputs or outputs are left out.
"""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case import node


def is_numeric(value: onnx.ValueInfoProto) -> bool:
    return value.type.HasField("tensor_type") and value.type.tensor_type.elem_type != onnx.TensorProto.STRING


def write_case(folder: Path, model: onnx.ModelProto, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for kind, arrays in (("input", inputs), ("output", outputs)):
        for i, array in enumerate(arrays):
            tensor = array if isinstance(array, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(array))
            onnx.save_tensor(tensor, data / f"{kind}_{i}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the cases go")
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    cases: list[Any] = node.collect_testcases(None)
    numeric = [case for case in cases if all(map(is_numeric, [*case.model.graph.input, *case.model.graph.output]))]
    for case in numeric:
        write_case(folder / case.name, case.model, *case.data_sets[0])
    print(f"{len(numeric)} of the {len(cases)} cases of onnx {onnx.__version__} are on numeric tensors")


if __name__ == "__main__":
    main()
