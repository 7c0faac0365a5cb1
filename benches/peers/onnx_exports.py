"""Gives the models that tl-onnx's tests export to ONNX's checker, and to ONNX Runtime.

    ONNX_EXPORTS=FOLDER cargo test -p tl-onnx --test onnx export::
    python benches/peers/onnx_exports.py FOLDER

Each has torch-lite's own outputs beside it, for several batch sizes.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

FEWEST_MODELS = 400


def arrays(data_set: Path, kind: str) -> list[Any]:
    count = len(list(data_set.glob(f"{kind}_*.pb")))
    return [
        numpy_helper.to_array(onnx.load_tensor(data_set / f"{kind}_{i}.pb")) for i in range(count)
    ]


def check(case: Path) -> None:
    model = onnx.load(case / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    ends = [*model.graph.input, *model.graph.output]
    # ONNX Runtime exchanges no such arrays with NumPy.
    if any(end.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for end in ends):
        return
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(case / "model.onnx", options)
    for data_set in sorted(case.glob("test_data_set_*")):
        names = [value.name for value in model.graph.input]
        outputs = session.run(None, dict(zip(names, arrays(data_set, "input"), strict=True)))
        for found, expected in zip(outputs, arrays(data_set, "output"), strict=True):
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-5, strict=True)
            else:
                np.testing.assert_array_equal(found, expected, strict=True)


def main() -> None:
    cases = sorted(Path(sys.argv[1]).iterdir())
    failures = 0
    for case in cases:
        try:
            check(case)
        except Exception as error:  # noqa: BLE001 (ONNX Runtime's errors share no base)
            failures += 1
            print(f"{case.name}: {error}")
    print(f"{len(cases) - failures} of {len(cases)} exported models pass")
    sys.exit(failures > 0 or len(cases) < FEWEST_MODELS)


if __name__ == "__main__":
    main()
