"""A chat model in OpenVINO GenAI, exported by Optimum and rounded by NNCF."""

from functools import partial

import numpy as np
import openvino
import openvino_genai

from tests.support.peers.worker import answer, converted

ROUNDINGS = {"int8": {"bits": 8}, "int4": {"bits": 4, "group_size": 64, "ratio": 1.0}}
ACTIVATION_GROUPS = {"int8": 128, "int4": 64}  # its default of 32 reads a prompt a fifth slower


def export(model, weights, folder):
    from optimum.intel import OVModelForCausalLM, OVWeightQuantizationConfig  # slow to import

    rounding = OVWeightQuantizationConfig(sym=True, **ROUNDINGS[weights])
    exported = OVModelForCausalLM.from_pretrained(
        model, export=True, compile=False, quantization_config=rounding
    )
    exported.save_pretrained(folder)


def load(model, folder, threads, weights):
    folder = converted(f"{folder}-{weights}", partial(export, model, weights))
    chat = openvino_genai.LLMPipeline(
        folder,
        "CPU",
        INFERENCE_NUM_THREADS=threads,
        DYNAMIC_QUANTIZATION_GROUP_SIZE=ACTIVATION_GROUPS[weights],
    )
    random = np.random.default_rng()

    def complete(prompt, reply):
        """Gives the seconds until the first token, and for each one after it."""
        tokens = openvino.Tensor(random.integers(1000, 40_000, (1, prompt)))
        how = {"max_new_tokens": reply + 1, "eos_token_id": 0, "ignore_eos": True}
        times = chat.generate(tokens, openvino_genai.GenerationConfig(**how)).perf_metrics
        return times.get_ttft().mean / 1000, times.get_tpot().mean / 1000

    return complete


if __name__ == "__main__":
    answer(load)
