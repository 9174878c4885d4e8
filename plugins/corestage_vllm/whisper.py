"""The `asr` stage. vLLM takes whole files, so a long recording is sent in pieces."""

import io
from typing import Any

import numpy as np
import soundfile

from corestage_runtime.lockstep import Script, next_input
from corestage_stages import (
    Audio,
    Context,
    Description,
    Request,
    Samples,
    Segment,
    not_found,
    run_stage,
)
from corestage_vllm.server import VllmStage, signed

_RATE = 16_000
_PIECE = 120 * _RATE  # vLLM cuts that into windows, and decodes them together
_LEEWAY = 10 * _RATE  # a piece ends at the quietest moment of its last seconds
_MOMENT = _RATE // 5
_ROUTES = {"transcribe": "/v1/audio/transcriptions", "translate": "/v1/audio/translations"}


class WhisperStage(VllmStage):
    def describe(self) -> Description:
        return Description(input_sample_rate=_RATE)

    def warm_up(self) -> None:
        hiss = np.random.default_rng(0).normal(0, 0.01, _RATE).astype(np.float32)
        list(run_stage(self, [Audio(hiss, _RATE)], Request(options={"timestamps": "false"})))

    def run(self, request: Request, context: Context) -> Script[None]:
        if (task := request.options.get("task", "transcribe")) not in _ROUTES:
            raise not_found("task", task, _ROUTES)
        fields = {
            "model": self.model,
            "language": request.base_language,
            "prompt": request.options.get("prompt"),
            "temperature": request.number("temperature", 0, 0, 1),
            "seed": signed(request.seed),
            "response_format": "verbose_json" if request.flag("timestamps", True) else "json",
        }
        form = {name: str(value) for name, value in fields.items() if value not in (None, "")}
        held, length, start = [np.zeros(0, np.float32)], 0, 0
        while audio := (yield from next_input(context.inputs)):
            held.append(audio.samples)
            length += len(audio.samples)
            while length > _PIECE:
                samples = np.concatenate(held)
                cut = _quietest(samples)
                yield from self._recognise(_ROUTES[task], form, samples[:cut], start / _RATE)
                held, length, start = [samples[cut:]], length - cut, start + cut
        yield from self._recognise(_ROUTES[task], form, np.concatenate(held), start / _RATE)

    def _recognise(
        self, route: str, form: dict[str, str], samples: Samples, start: float
    ) -> Script[None]:
        if len(samples) < _MOMENT or not samples.any():
            return
        soundfile.write(file := io.BytesIO(), samples, _RATE, "FLOAT", format="WAV")
        files = {"file": ("audio.wav", file.getvalue())}
        reply = (yield from self.client.call("POST", route, data=form, files=files)).json()
        whole: dict[str, Any] = {"text": reply["text"], "start": 0, "end": len(samples) / _RATE}
        language = reply.get("language") or form.get("language", "")
        for part in reply.get("segments") or [whole]:
            if text := part["text"].strip():
                times = (start + min(part[edge], whole["end"]) for edge in ("start", "end"))
                yield Segment(text, next(times), next(times), language)


def _quietest(samples: Samples) -> int:
    moments = samples[_PIECE - _LEEWAY : _PIECE].reshape(-1, _MOMENT)
    return _PIECE - _LEEWAY + _MOMENT * int(np.square(moments).sum(axis=1).argmin()) + _MOMENT // 2
