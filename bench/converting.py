"""Converts exported models for another engine: `python bench/converting.py ENGINE FOLDER...`."""

import logging
import os
import sys
from pathlib import Path

import catalogue
import engines


class _FirstError(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.message = None

    def emit(self, record):
        self.message = self.message or record.getMessage()


def to_onnx(source, target):
    import onnx
    from tf2onnx import convert

    # tf2onnx logs an op that it cannot convert, and then writes a model that does not load.
    first_error = _FirstError()
    logging.getLogger("tf2onnx").addHandler(first_error)
    sys.argv[1:] = ["--saved-model", source, "--signature_def", "serving_default", "--opset", "18"]
    sys.argv += ["--output", str(target)]
    convert.main()
    model = onnx.load(target)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, target)
    try:
        engines.open_model("onnxruntime", target.parent)
    except Exception as error:
        raise RuntimeError(first_error.message or str(error)) from error


def to_openvino(source, target):
    openvino = engines.package("openvino")
    openvino.save_model(openvino.convert_model(source), target, compress_to_fp16=False)


CONVERTERS = {"onnxruntime": to_onnx, "openvino": to_openvino}


def main(engine, *folders):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for folder in map(Path, folders):
        target = folder / catalogue.CONVERTED[engine]
        try:
            CONVERTERS[engine](str(folder / "model"), target)
        except Exception as error:
            target.unlink(missing_ok=True)
            catalogue.failure_file(folder, engine).write_text(" ".join(str(error).split())[:200])


if __name__ == "__main__":
    main(*sys.argv[1:])
