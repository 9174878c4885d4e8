"""A voice's networks, from the cache."""

from pathlib import Path

from corestage_piper.catalogue import VoiceFiles
from corestage_runtime.model_files import read_json
from corestage_runtime.onnx.network import Network
from corestage_runtime.weights.cache import derived
from corestage_stages import StageSpec

_BUILT_BY = (
    "corestage_piper.split",
    "corestage_piper.tuning",
    "corestage_runtime.onnx.network",
    "onnxruntime",  # simplifies the graphs, and has its version in this file
)
LOADED_VOICES = 4  # a stage keeps this many in memory


class Networks:
    def __init__(self, voice: VoiceFiles, spec: StageSpec) -> None:
        def build(folder: Path) -> None:
            from corestage_piper.split import split_voice

            split_voice(voice.graph, folder)

        self._spec = spec
        self._folder = derived(f"piper-{voice.name}", [voice.graph], _BUILT_BY, build)
        facts = read_json(self._folder / "voice.json")
        self.identity = f"{voice.name}@{facts['checksum'][:16]}"
        self.reach: dict[str, int] = facts["reach"]
        """For the flow, the decoder and the decoder past its crop: how many frames to either
        side can affect one frame's output."""
        self.heavy: bool = (self._folder / "decoder.onnx").stat().st_size > 20e6
        """Whether the decoder is that of a `high` voice, with several times the arithmetic."""
        self.hop: int = facts["hop"]
        """Samples per frame."""
        self.width: int = facts["width"]
        """Of one frame of latents."""

    def load(self, name: str) -> Network:
        return Network(self._folder / f"{name}.onnx", self._spec)
