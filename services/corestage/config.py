"""The config file, as users write it."""

import os
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from corestage_runtime.machine.cpu_list import parse_cpus
from corestage_stages import InvalidRequest, Kind, not_found

DEFAULT_PRESET = "starter"


def _cpus(given: object) -> tuple[int, ...]:
    """From "0-3,8", from one number, or from a list of either."""
    return parse_cpus(",".join(map(str, given)) if isinstance(given, list) else str(given))


def _option(given: object) -> object:
    """Options are text on the wire, so TOML's numbers and booleans become text."""
    return str(given).lower() if isinstance(given, int | float) else given


def _flattened(given: object) -> object:
    """TOML reads `stage.key = 1` as a table in a table."""
    if not isinstance(given, dict):
        return given
    flat: dict[str, object] = {}
    for name, value in given.items():
        flat |= (
            {f"{name}.{k}": v for k, v in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return flat


_Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,63}$")]
_Texts = dict[str, Annotated[str, BeforeValidator(_option)]]
_ScopedTexts = Annotated[_Texts, BeforeValidator(_flattened)]
_Port = Annotated[int, Field(ge=0, le=65535)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(not_found("key", key, cls.model_fields))
        return given


class ServerConfig(_Table):
    host: str = Field(default="127.0.0.1", min_length=1)
    grpc_port: _Port = 50051
    http_port: _Port = 8000
    jobs: str | None = None
    keep_jobs_hours: float = Field(default=168, gt=0)


class StageConfig(_Table):
    model: str = Field(min_length=1)
    plugin: str | None = None
    kind: Kind | None = None
    precision: str | None = None
    options: _Texts = {}
    settings: _Texts = {}
    cpus: Annotated[tuple[int, ...], BeforeValidator(_cpus)] = ()
    threads: int | None = Field(default=None, ge=1, le=1024)
    background: bool | None = None
    step_timeout: float = Field(default=120, gt=0)
    lazy: bool = False
    unload_after: float | None = Field(default=None, gt=0)
    max_requests: int = Field(default=32, ge=1)
    address: str | None = Field(default=None, pattern=r"^(unix:.+|.+:\d+)$")


class PipelineConfig(_Table):
    stages: tuple[str, ...] = Field(min_length=1)
    options: _ScopedTexts = {}


class LimitsConfig(_Table):
    queue: int = Field(default=64, ge=0)
    queue_seconds: float = Field(default=30, gt=0)


class Config(_Table):
    server: ServerConfig = ServerConfig()
    limits: LimitsConfig = LimitsConfig()
    stages: dict[_Name, StageConfig] = Field(min_length=1)
    pipelines: dict[_Name, PipelineConfig] = {}


def parse_config(tables: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(tables)
    except ValidationError as failure:
        problems = (
            (".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, "))
            for error in failure.errors()
        )
        lines = (f"{where}: {what}" if where else what for where, what in problems)
        raise InvalidRequest("; ".join(lines)) from None


def load_config(path: Path) -> Config:
    """Paths in the file count from the file's own folder."""
    try:
        config = parse_config(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeError:
        raise InvalidRequest(f"{path}: not UTF-8 text, which TOML must be") from None
    except (tomllib.TOMLDecodeError, InvalidRequest) as error:
        raise InvalidRequest(f"{path}: {error}") from None
    stages = {
        name: stage.model_copy(update={"model": locate_model(stage.model, path.parent)})
        for name, stage in config.stages.items()
    }
    jobs = config.server.jobs and os.path.abspath(
        path.parent / os.path.expanduser(config.server.jobs)
    )
    server = config.server.model_copy(update={"jobs": jobs})
    return config.model_copy(update={"stages": stages, "server": server})


def load_preset(name: str) -> Config:
    presets = {
        Path(file.name).stem: file for file in files("corestage").joinpath("presets").iterdir()
    }
    if name not in presets:
        raise not_found("preset", name, presets)
    return parse_config(tomllib.loads(presets[name].read_text(encoding="utf-8")))


def locate_model(model: str, folder: Path = Path()) -> str:
    """The absolute path of a model that is on disk; any other name as it is."""
    path = folder / os.path.expanduser(model)
    return os.path.abspath(path) if os.path.exists(path) else model
