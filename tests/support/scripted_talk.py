"""Real hearing and speech around the toy chat model, which calls each tool that it hears named."""

import json

from tests.support.servers import STARTER, serve


def serve_scripted_talk(**options):
    """The default preset, with these options for its conversations."""
    stages, _, _ = STARTER.partition("[stages.chat]")
    lines = [f"{key} = {json.dumps(str(value))}" for key, value in options.items()]
    talk = """
        [stages.chat]
        plugin = "toy-chat"
        model = "chatter"
        [pipelines.speak]
        stages = ["piper", "piper-vocoder"]
        [pipelines.transcribe]
        stages = ["whisper"]
        [pipelines.talk]
        stages = ["whisper", "chat", "piper", "piper-vocoder"]
        [pipelines.talk.options]
    """
    return serve(stages + talk + "\n".join(lines))
