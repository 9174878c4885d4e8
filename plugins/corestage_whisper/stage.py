"""The `asr` stage."""

from corestage_runtime import LockstepStage, Script, recognise
from corestage_stages import Audio, Context, Description, Notice, Request, StageSpec, run_stage
from corestage_whisper.babble import babble
from corestage_whisper.features import SAMPLE_RATE
from corestage_whisper.listener import Listener
from corestage_whisper.model import Whisper
from corestage_whisper.options import Options
from corestage_whisper.recogniser import WhisperRecogniser


class WhisperStage(LockstepStage):
    def __init__(self, spec: StageSpec) -> None:
        self.model = Whisper(spec)

    def describe(self) -> Description:
        return Description(languages=self.model.vocabulary.languages, input_sample_rate=SAMPLE_RATE)

    def warm_up(self) -> None:
        request = Request(language="en", options={"vad": "false", "fallback": "false"})
        list(run_stage(self, [Audio(babble(seconds=0.25), SAMPLE_RATE)], request))

    def run(self, request: Request, context: Context) -> Script[None]:
        options = Options.of(request, self.model.vocabulary)
        listener = Listener(self.model, options)
        if len(options.prompt) > listener.prompt_room:
            yield Notice(f"only the prompt's last {listener.prompt_room} tokens are used")
        yield from recognise(WhisperRecogniser(listener), request, context)
