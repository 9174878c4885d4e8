"""One request to a recogniser, from its first audio to its last segment."""

from corestage_runtime.decoding.lockstep import Script
from corestage_runtime.recognition.live import Live
from corestage_runtime.recognition.options import WindowOptions
from corestage_runtime.recognition.recogniser import Recogniser
from corestage_runtime.recognition.recording import Recording
from corestage_stages import Context, Request


def recognise(recogniser: Recogniser, request: Request, context: Context) -> Script[None]:
    """The script for a `LockstepStage` that takes audio at `windows.SAMPLE_RATE`."""
    options = WindowOptions.of(request)
    return (Live if options.live else Recording)(recogniser, options, context).run()
