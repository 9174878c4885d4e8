"""A small Piper voice with random weights and several speakers, made by the makers' own code."""

import json
import sys
import warnings
from unittest import mock

import onnx
import torch
from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP


def make_voice(path):
    with warnings.catch_warnings(action="ignore"):  # their code uses deprecated parts of torch
        _export(path)
    config = {
        "audio": {"sample_rate": 16_000},
        "espeak": {"voice": "de"},
        "num_symbols": 256,
        "num_speakers": 3,
        "speaker_id_map": {"anna": 0, "bert": 1, "cleo": 2},
        "phoneme_id_map": DEFAULT_PHONEME_ID_MAP,
    }
    path.with_suffix(".onnx.json").write_text(json.dumps(config))


def _export(path):
    # Alignment is compiled code that only training needs, and that the wheel leaves out.
    sys.modules["piper.train.vits.monotonic_align"] = mock.Mock()
    from piper.train.vits.models import SynthesizerTrn

    torch.manual_seed(0)
    model = SynthesizerTrn(
        n_vocab=256, spec_channels=513, segment_size=32,
        inter_channels=32, hidden_channels=32, filter_channels=64,
        n_heads=2, n_layers=1, kernel_size=3, p_dropout=0.0,
        resblock="1", resblock_kernel_sizes=(3, 11), resblock_dilation_sizes=((1, 3, 5),) * 2,
        upsample_rates=(8, 8, 2, 2), upsample_initial_channel=64,
        upsample_kernel_sizes=(16, 16, 4, 4), n_speakers=3, gin_channels=16,
    ).eval()  # fmt: skip
    for coupling in model.flow.flows[::2]:
        torch.nn.init.normal_(coupling.post.weight, std=0.3)  # at zero the flow would do nothing

    def forward(ids, lengths, scales, sid):
        return model.infer(ids, lengths, sid, scales[0], scales[1], scales[2])[0].unsqueeze(1)

    model.forward = forward
    example = (torch.ones(1, 50).long(), torch.tensor([50]), torch.ones(3), torch.tensor([0]))
    model.dec.remove_weight_norm()
    torch.onnx.export(
        model,
        example,
        path,
        dynamo=False,
        opset_version=15,
        input_names=["input", "input_lengths", "scales", "sid"],
        output_names=["output"],
        dynamic_axes={
            "input": {0: "batch_size", 1: "phonemes"},
            "input_lengths": {0: "batch_size"},
        },
    )
    exported = onnx.load(path)
    for i, node in enumerate(exported.graph.node):
        node.name = f"{node.op_type}_{i}"  # as older exporters name them
    onnx.save(exported, path)
