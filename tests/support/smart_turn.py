"""A file with Smart Turn's name, input and output, which always gives the same probability."""

import onnx

from corestage_runtime.audio.smart_turn import FILE


def stand_in(folder, probability):
    graph = f"""
    <ir_version: 8, opset_import: ["": 17]>
    stand_in (float[1, 80, 800] input_features) => (float[1, 1] logits) {{
        logits = Constant <value = float[1, 1] {{{probability}}}> ()
    }}
    """
    onnx.save(onnx.parser.parse_model(graph), folder / FILE)
    return folder / FILE
