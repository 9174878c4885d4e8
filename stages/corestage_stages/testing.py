"""The conformance kit: `check_stage` holds a stage to the contract, with no server."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from corestage_stages.errors import InvalidRequest, Overloaded
from corestage_stages.hooks import StageSpec, StageType
from corestage_stages.items import (
    FOR_CLIENT,
    Audio,
    Frames,
    Item,
    Media,
    Message,
    Segment,
    Sentence,
    Text,
)
from corestage_stages.request import Context, Request
from corestage_stages.stage import Stage, State, Step

__all__ = ["check_stage"]

_NONSENSE = "no such \N{SNOWMAN}"
_MOST_STEPS = 1_000_000


def check_stage(
    stage_type: StageType,
    spec: StageSpec,
    inputs: Sequence[Item],
    other_inputs: Sequence[Item],
    request: Request | None = None,
    *,
    streams: bool = False,
    tolerance: float = 1e-5,
) -> None:
    """Load the stage, try it, and raise an `AssertionError` that names each promise it breaks.

    The two inputs must be valid, and give different results. `request` must make the stage
    repeatable, to within `tolerance` for samples and latents. A stage that `streams` gives output
    before its input has ended.
    """
    with closing(stage_type.load(spec)) as stage:
        stage.warm_up()
        trial = _Trial(stage_type, stage, request or Request(seed=0), tolerance)
        expected, other = trial.result(inputs), trial.result(other_inputs)
        _require(not trial.same(expected, other), "the two inputs must give different results")
        checks: dict[str, Callable[[], None]] = {
            "streaming": lambda: trial.streaming(inputs, expected, streams),
            "cancellation": lambda: trial.cancellation(other_inputs),
            "bad input": lambda: trial.bad_input(inputs),
            "shared state": lambda: trial.together([(inputs, expected), (other_inputs, other)]),
        }
        failures = []
        for name, check in checks.items():
            try:
                check()
                after = trial.result(inputs)
                _require(trial.same(after, expected), "the next request gave another result")
            except Exception as error:
                failures.append(f"{name}: {error!r}")
        _require(not failures, "\n".join(failures))


class _Run:
    """One session. It is given all its input at once, or else an item whenever it waits."""

    def __init__(
        self, stage: Stage[Any], request: Request, inputs: Sequence[Item], at_once: bool = False
    ) -> None:
        self.context, self._pending = Context(), iter(inputs)
        self.outputs: list[Item] = []
        self.done = self.streamed = self._closed = False
        self.session = stage.open(request, self.context)
        while at_once and not self.context.inputs.ended:
            self._feed()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.session.close()

    def take(self, step: Step) -> None:
        self.outputs += step.outputs
        self.streamed |= bool(_result(step.outputs)) and not self.context.inputs.ended
        if step.error:
            raise step.error
        self.done = step.state is State.DONE
        if step.state is State.WAITING:
            _require(not self.context.inputs.ended, "it waits for input after the input has ended")
            self._feed()

    def _feed(self) -> None:
        if (item := next(self._pending, None)) is None:
            self.context.inputs.ended = True
        else:
            self.context.inputs.put(item)


@dataclass(frozen=True)
class _Trial:
    type: StageType
    stage: Stage[Any]
    request: Request
    tolerance: float

    def steps(self, *runs: _Run) -> Generator[None, None, None]:
        """Step them in turn, or together if the stage can, and close them all after."""
        live = list(runs)
        try:
            for _ in range(_MOST_STEPS):
                batch, live = live[: self.stage.max_batch], live[self.stage.max_batch :]
                for run, step in zip(
                    batch, self.stage.step([r.session for r in batch]), strict=True
                ):
                    for output in step.outputs:
                        self._check_output(output)
                    run.take(step)
                    live.append(run)
                for run in [run for run in live if run.done]:
                    live.remove(run)
                    run.close()  # another may be waiting for what it holds
                if not live:
                    return
                yield
            raise AssertionError("it does not end")
        finally:
            for run in runs:
                run.close()

    def finish(self, run: _Run) -> _Run:
        list(self.steps(run))
        return run

    def result(self, inputs: Sequence[Item], at_once: bool = False) -> dict[str, Any]:
        return _result(self.finish(_Run(self.stage, self.request, inputs, at_once)).outputs)

    def same(self, one: dict[str, Any], other: dict[str, Any]) -> bool:
        def near(a: Any, b: Any) -> bool:
            if not isinstance(a, np.ndarray):
                return bool(a == b)
            return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=self.tolerance)

        return one.keys() == other.keys() and all(near(one[kind], other[kind]) for kind in one)

    def streaming(self, inputs: Sequence[Item], expected: dict[str, Any], early: bool) -> None:
        _require(self.same(self.result(inputs, at_once=True), expected), "input at once differs")
        pieces = [piece for item in inputs for piece in _halves(item)]
        run = self.finish(_Run(self.stage, self.request, pieces))
        _require(self.same(_result(run.outputs), expected), "input in smaller pieces differs")
        _require(run.streamed or not early, "it gave nothing until its input had ended")

    def cancellation(self, inputs: Sequence[Item]) -> None:
        _Run(self.stage, self.request, inputs).close()
        moments: list[Callable[[_Run], object]] = [
            lambda _: True,
            lambda run: run.context.inputs.ended,
            lambda run: run.outputs,
        ]
        for reached in moments:
            run = _Run(self.stage, self.request, inputs)
            with closing(self.steps(run)) as steps:
                any(reached(run) for _ in steps)
                run.context.cancelled = True

    def bad_input(self, inputs: Sequence[Item]) -> None:
        """It may refuse these or make the best of them, but not fail."""
        asked = self.request
        cases: dict[str, tuple[Request, Sequence[Item]]] = {
            "no input": (asked, []),
            "empty input": (asked, [_emptied(item) for item in inputs]),
            "an unknown voice": (replace(asked, voice=_NONSENSE), inputs),
            "an unknown speaker": (replace(asked, speaker=_NONSENSE), inputs),
            "an unknown language": (replace(asked, language=_NONSENSE), inputs),
        }
        for key in self.type.options:
            options = {**asked.options, key: _NONSENSE}
            cases[f"nonsense for {key}"] = replace(asked, options=options), inputs
        for name, (request, given) in cases.items():
            self._refuses(name, request, given)
        for name, item in _invalid(inputs[0], self.type).items():
            others = [other for other in inputs if type(other) is not type(item)]
            _require(self._refuses(name, asked, [*others, item]), f"it accepted {name}")

    def together(self, cases: list[tuple[Sequence[Item], dict[str, Any]]]) -> None:
        runs = [_Run(self.stage, self.request, inputs) for inputs, _ in cases * 2]
        list(self.steps(*runs))
        for run, (_, alone) in zip(runs, cases * 2, strict=True):
            _require(self.same(_result(run.outputs), alone), "a request differs beside others")

    def _refuses(self, name: str, request: Request, inputs: Sequence[Item]) -> bool:
        try:
            self.finish(_Run(self.stage, request, inputs))
        except (InvalidRequest, Overloaded):
            return True
        except Exception as error:
            raise AssertionError(f"{name} gave {error!r}, and not InvalidRequest") from error
        return False

    def _check_output(self, item: Item) -> None:
        declared = (*self.type.gives, *FOR_CLIENT)
        _require(isinstance(item, declared), f"it gave an undeclared {type(item).__name__}")
        if isinstance(item, Audio):
            sound = item.samples.ndim == 1 and item.samples.dtype == np.float32
            _require(
                sound and np.isfinite(item.samples).all(), "audio must be finite, mono float32"
            )
        if isinstance(item, Frames):
            shaped = item.data.ndim == 2 and item.format == self.type.frame_format
            _require(shaped, "frames must be [frames, width], in the declared format")


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def _result(outputs: Sequence[Item]) -> dict[str, Any]:
    """What the outputs come to, however they were cut."""
    parts: dict[str, list[Any]] = {}
    for item in outputs:
        match item:
            case Text():
                parts.setdefault("text", []).append(item.text)
            case Segment(partial=False):
                parts.setdefault("text", []).append(item.text)
                parts.setdefault("times", []).append(np.array([item.start, item.end]))
            case Media(preview=False):
                parts.setdefault("media", []).append(item.data.hex())
            case Audio():
                parts.setdefault("audio", []).append(item.samples)
            case Frames():
                parts.setdefault("frames", []).append(item.data)
                marks = np.tile([item.gain, item.context], (len(item.data), 1))
                parts.setdefault("gain and context", []).append(marks)
    return {
        kind: "".join(some) if isinstance(some[0], str) else np.concatenate(some)
        for kind, some in parts.items()
    }


def _halves(item: Item) -> list[Item]:
    match item:
        case Text(text=text):
            return [Text(text[: len(text) // 2]), replace(item, text=text[len(text) // 2 :])]
        case Audio():
            return [replace(item, samples=half) for half in np.array_split(item.samples, 2)]
        case Frames() if len(item.data) > 1:
            first, second = np.array_split(item.data, 2)
            return [replace(item, data=first, last=False), replace(item, data=second)]
        case Media(data=data):
            cut = len(data) // 2
            return [replace(item, data=data[:cut], more=True), replace(item, data=data[cut:])]
    return [item]


def _emptied(item: Item) -> Item:
    match item:
        case Text() | Sentence():
            return replace(item, text="")
        case Message():
            return replace(item, content="")
        case Audio():
            return replace(item, samples=item.samples[:0])
        case Frames():
            return replace(item, data=item.data[:0])
        case Media():
            return replace(item, data=b"")
    return item


def _invalid(sample: Item, stage_type: StageType) -> dict[str, Item]:
    """Items that must be refused."""
    if not isinstance(sample, Frames):
        return {"a damaged file": Media(b"not a file")} if Media in stage_type.takes else {}
    data = sample.data
    wrong = {
        "frames of another width": replace(sample, data=np.hstack([data, data[:, :1]])),
        "another model's frames": replace(sample, model=_NONSENSE),
    }
    if data.dtype.kind == "i":
        for code in (-1, 2**31 - 1):
            wrong[f"the code {code}"] = replace(sample, data=np.full_like(data, code))
    return dict(wrong)
