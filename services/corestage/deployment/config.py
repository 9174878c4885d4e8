"""The config file, as users write it."""

import os
import re
import tomllib
import unicodedata
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from corestage.monitoring.logs import LogFormat
from corestage.records.info import GRPC_PORT
from corestage.wire.limits import Limits
from corestage.wire.security import Security
from corestage_runtime.machine.cpu_list import parse_cpus
from corestage_stages import InvalidRequest, Kind, not_found

DEFAULT_PRESET = "starter"
_SECURITY_FILES = {"api_key_file", "tls_certificate", "tls_key", "tls_authority"}
_ORIGIN = re.compile(r"\*|[a-z][a-z\d+.-]*://([a-z\d_.-]+|\[[a-f\d:]+\])(:\d+)?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def _cpus(given: object) -> tuple[int, ...]:
    """From "0-3,8", from one number, or from a list of either."""
    parts = given if isinstance(given, list | tuple) else [given]
    return parse_cpus(",".join(map(str, parts)))


def _option(given: object) -> object:
    """Options are text on the wire, so TOML's numbers and booleans become text."""
    return str(given).lower() if isinstance(given, int | float) else given


def _setting(given: object) -> object:
    """A list becomes a line for each of its items."""
    if isinstance(given, list) and all(isinstance(item, str) for item in given):
        return "\n".join(given)
    return _option(given)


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


def _origin(given: str) -> str:
    """As a browser writes it."""
    origin = given.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise ValueError(f"{given!r} is not an origin, such as 'https://example.com:8443'")
    return origin.removesuffix(_DEFAULT_PORTS.get(origin.partition(":")[0], ""))


def _voice_names(names: dict[str, str]) -> dict[str, str]:
    for name, voice in names.items():
        if names.get(voice, voice) != voice:
            raise ValueError(f"{name!r} means {voice!r}, which itself means {names[voice]!r}")
    return names


_Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,63}$")]
_Texts = dict[str, Annotated[str, BeforeValidator(_option)]]
_ScopedTexts = Annotated[_Texts, BeforeValidator(_flattened)]
_Port = Annotated[int, Field(ge=0, le=65535)]
_Origin = Annotated[str, AfterValidator(_origin)]
_Voice = Annotated[str, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                aside = "; a plugin's own go in settings" if "settings" in cls.model_fields else ""
                raise ValueError(f"{not_found('key', key, cls.model_fields)}{aside}")
        return given


class ServerConfig(_Table):
    host: str = Field(default="127.0.0.1", min_length=1)
    grpc_port: _Port = GRPC_PORT
    http_port: _Port = 8000
    wyoming_port: _Port | None = None
    wyoming_streaming: bool = False
    wyoming_chat: bool | None = None
    wyoming_discovery: bool = False
    allowed_hosts: tuple[str, ...] = ()
    cors_origins: tuple[_Origin, ...] = ()
    jobs: str | None = None
    keep_jobs_hours: float = Field(default=168, gt=0)
    api_key_file: str | None = None
    allow_keyless: bool = False
    public_voice_lists: bool = False
    tls_certificate: str | None = None
    tls_key: str | None = None
    tls_authority: str | None = None
    drain_seconds: float = Field(default=30, ge=0)
    log_format: LogFormat = "text"
    turn_model: str = ""
    load_on_demand: bool = False
    memory_bytes: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        given = (self.tls_certificate, self.tls_key)
        if any((*given, self.tls_authority)) and not all(given):
            raise ValueError("TLS needs both tls_certificate and tls_key")
        return self

    @cached_property
    def security(self) -> Security:
        return Security(**self.model_dump(include=_SECURITY_FILES))

    def security_at(self, address: str) -> Security | None:
        """A Unix socket is guarded by its folder's permissions."""
        return None if address.startswith("unix:") else self.security


class StageConfig(_Table):
    model: str = Field(min_length=1)
    plugin: str | None = None
    kind: Kind | None = None
    precision: str | None = None
    options: _Texts = {}
    settings: dict[str, Annotated[str, BeforeValidator(_setting)]] = {}
    cpus: Annotated[tuple[int, ...], BeforeValidator(_cpus)] = ()
    threads: int | None = Field(default=None, ge=1, le=1024)
    background: bool | None = None
    step_timeout: float = Field(default=120, gt=0)
    load_timeout: float = Field(default=900, gt=0)
    lazy: bool = False
    unload_after: float | None = Field(default=None, gt=0)
    max_requests: int = Field(default=32, ge=1)
    address: str | None = Field(default=None, pattern=r"^(unix:.+|.+:\d+)$")
    python: str | None = None


class PipelineConfig(_Table):
    stages: tuple[str, ...] = Field(min_length=1)
    options: _ScopedTexts = {}
    lexicon: str | None = None


class LimitsConfig(_Table):
    queue: int = Field(default=Limits.queue, ge=0)
    queue_seconds: float = Field(default=Limits.queue_seconds, gt=0)
    streams: int = Field(default=Limits.streams, ge=1)
    connections: int = Field(default=Limits.connections, ge=1)
    idle_seconds: float = Field(default=Limits.idle_seconds, gt=0)
    text_characters: int = Field(default=Limits.text_characters, ge=1)
    upload_bytes: int = Field(default=Limits.upload_bytes, ge=1)
    audio_seconds: float = Field(default=Limits.audio_seconds, gt=0)
    buffer_bytes: int = Field(default=Limits.buffer_bytes, ge=1)


class Config(_Table):
    server: ServerConfig = ServerConfig()
    limits: LimitsConfig = LimitsConfig()
    stages: dict[_Name, StageConfig] = {}
    pipelines: dict[_Name, PipelineConfig] = {}
    voices: Annotated[dict[_Voice, _Voice], AfterValidator(_voice_names)] = {}

    @model_validator(mode="before")
    @classmethod
    def _expand_lone_model(cls, given: Any) -> Any:
        """`model = "…"` at the top of the file is a block that has nothing else."""
        if not (isinstance(given, dict) and isinstance(model := given.get("model"), str)):
            return given
        if "stages" in given:
            raise ValueError("model: beside other stages, it needs a [stages.NAME] of its own")
        tables = {key: value for key, value in given.items() if key != "model"}
        return tables | {"stages": {block_name(model): {"model": model}}}

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        if not (self.stages or self.server.load_on_demand):
            raise ValueError(
                'stages: there are none; add [stages.NAME] with model = "…", '
                "or set load_on_demand = true in [server]"
            )
        return self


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


def _parse_toml(text: str) -> dict[str, Any]:
    """A character that came with pasted text may be invisible, or look like the right one."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = ""
        if place := re.search(r"line (\d+), column (\d+)", str(error)):
            found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if found == "`":
            raise InvalidRequest(f"{error}; leave out Markdown's ``` lines") from None
        named = "" if found.isascii() else f", which is {unicodedata.name(found, ascii(found))}"
        raise InvalidRequest(f"{error}{named}") from None


def load_config(path: Path) -> Config:
    """Paths in the file count from the file's own folder."""
    try:
        config = parse_config(_parse_toml(path.read_text(encoding="utf-8-sig")))
    except UnicodeError:
        raise InvalidRequest(f"{path}: not UTF-8 text, which TOML must be") from None
    except InvalidRequest as error:
        raise InvalidRequest(f"{path}: {error}") from None

    def paths(table: _Table, keys: set[str]) -> dict[str, str]:
        given = table.model_dump(include=keys).items()
        return {k: os.path.abspath(path.parent / os.path.expanduser(v)) for k, v in given if v}

    def located_line(line: str) -> str:
        if line.startswith(("./", "../", "~/")):
            return os.path.abspath(path.parent / os.path.expanduser(line))
        return locate_model(line, path.parent) if line.startswith((".", "~")) else line

    def located(stage: StageConfig) -> StageConfig:
        settings = {
            key: "\n".join(map(located_line, value.split("\n")))
            for key, value in stage.settings.items()
        }
        found = {"model": locate_model(stage.model, path.parent), "settings": settings}
        return stage.model_copy(update=found | paths(stage, {"python"}))

    stages = {name: located(stage) for name, stage in config.stages.items()}
    found = paths(config.server, {"jobs", *_SECURITY_FILES})
    if turn_model := config.server.turn_model:
        found["turn_model"] = locate_model(turn_model, path.parent)
    server = config.server.model_copy(update=found)
    pipelines = {n: p.model_copy(update=paths(p, {"lexicon"})) for n, p in config.pipelines.items()}
    return config.model_copy(update={"stages": stages, "server": server, "pipelines": pipelines})


def load_preset(name: str) -> Config:
    return parse_config(tomllib.loads(preset_text(name)))


def preset_text(name: str) -> str:
    presets = {
        Path(file.name).stem: file
        for file in files("corestage.deployment").joinpath("presets").iterdir()
    }
    if name not in presets:
        raise not_found("preset", name, presets)
    return presets[name].read_text(encoding="utf-8")


def block_name(model: str) -> str:
    """For a model that has no block of its own: `openai/whisper-small` is `whisper-small`."""
    return re.sub(r"[^\w.-]+", "-", Path(model).name)[:48].strip(".-") or "model"


def locate_model(model: str, folder: Path = Path()) -> str:
    """The absolute path of a model that is on disk; any other name as it is."""
    path = folder / os.path.expanduser(model)
    return os.path.abspath(path) if os.path.exists(path) else model
