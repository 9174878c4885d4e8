"""The `speakers` option, which decides whether a request passes through a diarization stage."""

from collections.abc import Mapping
from dataclasses import replace

from corestage.deployment.config import Config, StageConfig, locate_model
from corestage_stages import InvalidRequest, Request

DEFAULT_MODEL = "funasr/campplus"


def asks_for_speakers(options: Mapping[str, str]) -> bool:
    return options.get("speakers", "").strip().lower() not in ("", "off")


def without_speakers(request: Request) -> Request:
    """For a pipeline that cannot tell them apart."""
    if asks_for_speakers(request.options):
        raise InvalidRequest(
            "this pipeline cannot tell speakers apart. It must end in a recogniser, and the config "
            f'needs [stages.speakers] with model = "{DEFAULT_MODEL}". If it has that, the model '
            "could not be downloaded, and the server's log says why"
        )
    return replace(request, options={k: v for k, v in request.options.items() if k != "speakers"})


def with_speaker_model(config: Config, model: str) -> Config:
    stage = StageConfig(model=locate_model(model), plugin="speakers")
    return config.model_copy(update={"stages": config.stages | {"speakers": stage}})
