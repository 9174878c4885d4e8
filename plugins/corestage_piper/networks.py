"""A voice's networks, from the cache: on the engine, or on ONNX Runtime if it cannot take them."""

import logging
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np

from corestage_piper.catalogue import VoiceFiles
from corestage_piper.decoder import Decoder
from corestage_piper.flow import Flow
from corestage_piper.layers import Layers
from corestage_runtime import Array, OnnxNetwork, Pool, Tensors, derived, model_files
from corestage_shared.voices.pausable import Pausable, finished
from corestage_stages import Samples, StageSpec

log = logging.getLogger(__name__)

_SPLIT_BY = (
    "corestage_piper.split",
    "corestage_piper.sections",
    "corestage_shared.voices.graphs",
    "onnxruntime",  # simplifies the graphs, and has its version in this file
)
_PACKED_BY = (__name__, "corestage_piper.packing", Flow.__module__, Decoder.__module__)
_PROBE_FRAMES = 24
LOADED_VOICES = 4  # a stage keeps this many in memory


class Networks:
    def __init__(self, voice: VoiceFiles, spec: StageSpec, pool: Pool) -> None:
        def build(folder: Path) -> None:
            from corestage_piper.split import split_voice

            split_voice(voice.graph, folder)

        self._name, self._spec, self._pool = voice.name, spec, pool
        self._folder = derived(f"piper-{voice.name}", [voice.graph], _SPLIT_BY, build)
        facts = model_files.read_json(self._folder / "voice.json")
        self.identity = f"{voice.name}@{facts['checksum'][:16]}"
        self.reach: dict[str, int] = facts["reach"]
        """For the flow and the decoder: how many frames to either side affect one's output."""
        self.heavy: bool = (self._folder / "decoder.onnx").stat().st_size > 20e6
        """Whether the decoder is that of a `high` voice, with several times the arithmetic."""
        self.width: int = facts["width"]
        """Of one frame of latents."""

    def prior(self) -> OnnxNetwork:
        return self._graph("prior")

    def prior_in_sections(self) -> Callable[[Mapping[str, Array]], Pausable[dict[str, Array]]]:
        """The same results, a little later. A section is loaded when it is first run."""
        paths = sorted(self._folder.glob("prior-*.onnx"))
        section = cache(partial(OnnxNetwork, spec=self._spec, arena=False))  # each would keep 30 MB

        def run(inputs: Mapping[str, Array]) -> Pausable[dict[str, Array]]:
            values = dict(inputs)
            for path in paths:
                yield
                values |= section(path)(values)
            return values

        return run

    def flow(self) -> Callable[[Array, int], Pausable[Array]]:
        """Called as `Flow` is."""
        layers = self._layers("flow")
        return Flow(layers) if layers else partial(_flow_graph, self._graph("flow"))

    def decoder(self) -> Callable[[Array, int, int, int], Pausable[Samples]]:
        """Called as `Decoder` is."""
        layers = self._layers("decoder")
        return Decoder(layers) if layers else partial(_decoder_graph, self._graph("decoder"))

    def _graph(self, part: str) -> OnnxNetwork:
        return OnnxNetwork(self._folder / f"{part}.onnx", self._spec)

    def _layers(self, part: str) -> Layers | None:
        name = f"piper-{self._name}-{part}-{'bfloat16' if self._pool.bfloat16 else 'float32'}"
        sources = [self._folder / f"{part}.onnx"]
        if tensors := Tensors.derived(name, sources, _PACKED_BY, partial(self._pack, part)):
            return Layers(self._pool, tensors)
        log.warning("the %s of %s is not VITS's own, so ONNX Runtime runs it", part, self._name)
        return None

    def _pack(self, part: str) -> Iterable[tuple[str, Array]]:
        """Nothing, unless the engine in float32 does what the graph does."""
        from corestage_piper.packing import pack_decoder, pack_flow

        pack = partial(pack_flow if part == "flow" else pack_decoder, self._folder / f"{part}.onnx")
        graph = self._graph(part)
        probe = np.random.default_rng(0).standard_normal((_PROBE_FRAMES, self.width), np.float32)
        whole = (probe, 0, 0, _PROBE_FRAMES)
        expected = finished(
            _flow_graph(graph, probe, 0) if part == "flow" else _decoder_graph(graph, *whole)
        )
        try:
            exact = dict(pack(bfloat16=False))
            layers = Layers(self._pool, exact)
            found = finished(Flow(layers)(probe, 0) if part == "flow" else Decoder(layers)(*whole))
            same = np.abs(found - expected).max() < 1e-3 * np.abs(expected).max()
        except Exception as error:  # another architecture fails in many ways
            log.debug("cannot read the %s of %s: %r", part, self._name, error)
            return ()
        if not same:
            return ()
        return pack(bfloat16=True) if self._pool.bfloat16 else exact.items()


def _flow_graph(graph: OnnxNetwork, drawn: Array, speaker: int) -> Pausable[Array]:
    yield
    mask = np.ones((1, 1, len(drawn)), np.float32)
    outputs = graph({"drawn": drawn.T[None], "mask": mask, "sid": np.array([speaker])})
    return np.transpose(outputs["latents"][0])


def _decoder_graph(
    graph: OnnxNetwork, latents: Array, speaker: int, start: int, end: int
) -> Pausable[Samples]:
    yield
    audio = graph({"latents": latents.T[None], "sid": np.array([speaker])})["audio"]
    return audio.reshape(len(latents), -1)[start:end].ravel()
