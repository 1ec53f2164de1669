"""What ONNX has no place for, such as the names of classes, is kept as JSON in the file's metadata."""

import json
from typing import Any

import numpy as np
import onnx

PREFIX = "deeplearn."


def write_notes(model: onnx.ModelProto, notes: dict[str, Any]) -> None:
    texts = {key: json.dumps(note, default=np.ndarray.tolist) for key, note in notes.items() if note is not None}
    onnx.helper.set_model_props(model, {PREFIX + key: text for key, text in texts.items()})


def read_notes(model: onnx.ModelProto) -> dict[str, Any]:
    texts = {entry.key: entry.value for entry in model.metadata_props}
    return {key.removeprefix(PREFIX): json.loads(text) for key, text in texts.items() if key.startswith(PREFIX)}
