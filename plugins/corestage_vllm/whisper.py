"""The `asr` stage. vLLM loses words where it cuts a recording itself, so we send it windows."""

import io
from dataclasses import replace

import numpy as np
import soundfile

from corestage_runtime import Script, next_input
from corestage_shared.engines.client import signed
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
from corestage_vllm.server import VllmStage

_RATE = 16_000
# All in samples.
_WINDOW = 28 * _RATE
_LEEWAY = 8 * _RATE  # a window ends at the quietest moment of its last seconds
_UNHEARD = 2 * _RATE  # less than this after the last segment is taken for silence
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
        held, start = np.zeros(0, np.float32), 0
        while True:
            parts, length = [held], len(held)
            while length <= _WINDOW and (audio := (yield from next_input(context.inputs))):
                parts.append(audio.samples)
                length += len(audio.samples)
            if len(held := np.concatenate(parts)) < _MOMENT:
                return
            window = held[: _quietest(held) if len(held) > _WINDOW else None]
            segments = yield from self._recognise(_ROUTES[task], form, window)
            # With times, vLLM drops the words that no closing time follows.
            if form["response_format"] != "json" and not (segments and segments[-1].end >= 1):
                untimed = form | {"response_format": "json"}
                segments = yield from self._recognise(_ROUTES[task], untimed, window)
            for segment in segments:
                yield replace(
                    segment, start=start / _RATE + segment.start, end=start / _RATE + segment.end
                )
            # Whisper may stop early, and expects to be given the rest again.
            heard = round(_RATE * segments[-1].end) if segments else 0
            used = heard if _RATE <= heard < len(window) - _UNHEARD else len(window)
            held, start = held[used:], start + used

    def _recognise(
        self, route: str, form: dict[str, str], samples: Samples
    ) -> Script[list[Segment]]:
        if not samples.any():
            return []
        soundfile.write(file := io.BytesIO(), samples, _RATE, "FLOAT", format="WAV")
        files, seconds = {"file": ("audio.wav", file.getvalue())}, len(samples) / _RATE
        reply = (yield from self.client.call("POST", route, data=form, files=files)).json()
        language = reply.get("language") or form.get("language", "")
        return [
            Segment(text, min(part["start"], seconds), min(part["end"], seconds), language)
            for part in reply.get("segments") or [reply | {"start": 0, "end": seconds}]
            if (text := part["text"].strip())
        ]


def _quietest(samples: Samples) -> int:
    moments = samples[_WINDOW - _LEEWAY : _WINDOW].reshape(-1, _MOMENT)
    return _WINDOW - _LEEWAY + _MOMENT * int(np.square(moments).sum(axis=1).argmin()) + _MOMENT // 2
