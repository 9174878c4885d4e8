"""`corestage generate`. Its flags are those of `sglang generate`."""

import os
import secrets
import sys
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from corestage.cli import flags, media_out
from corestage.cli.file_names import fresh_path
from corestage_stages import InvalidRequest

if TYPE_CHECKING:
    from corestage.client.calls import Choices

_MOST_IMAGE_BYTES = 64 << 20
_Default = Annotated[int | None, typer.Option(help="[default: the model's]")]


def generate(
    prompt: Annotated[str, typer.Option(help="What to make, or what to change.")],
    model: Annotated[
        str,
        typer.Option("--model-path", "--model", help="A hub id or a folder.", show_default=False),
    ] = "",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .png, .jpg, .webp or .mp4 file, or -."
        ),
    ] = None,
    output_path: Annotated[
        Path, typer.Option(help="Without -o: a folder for a new file, or such a file.")
    ] = Path("outputs"),
    image_path: Annotated[
        list[str] | None, typer.Option(help="A file or URL to edit or animate; may be repeated.")
    ] = None,
    mask_path: Annotated[
        str | None,
        typer.Option(help="A file or URL that is transparent, or else white, where to repaint."),
    ] = None,
    strength: Annotated[
        float | None, typer.Option(help="How far to depart from the image, from 0.01 to 1.")
    ] = None,
    negative_prompt: Annotated[str | None, typer.Option(help="What to avoid.")] = None,
    width: _Default = None,
    height: _Default = None,
    num_frames: _Default = None,
    fps: _Default = None,
    num_inference_steps: _Default = None,
    guidance_scale: Annotated[float | None, typer.Option(help="[default: the model's]")] = None,
    seed: flags.Seed = None,
    preview: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep a small JPEG of the latest step here.")
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Leave it to the server, and print the job's id.")
    ] = False,
    transformer: Annotated[
        str | None,
        typer.Option(metavar="GGUF", help="A file or owner/repo:Q4_0, in place of the model's."),
    ] = None,
    lora: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE[:WEIGHT]", help="A LoRA's .safetensors; may be repeated."),
    ] = None,
    tiny_decoder: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use this for -O decoder=tiny, and download none."),
    ] = None,
    tp_size: Annotated[
        int | None, typer.Option(min=1, help="Processes that share each layer.  [default: 1]")
    ] = None,
    enable_torch_compile: Annotated[bool, typer.Option("--enable-torch-compile")] = False,
    save_output: Annotated[bool, typer.Option("--save-output", help="It always is.")] = True,
    generator_device: Annotated[Literal["cpu"], typer.Option(help="It always is.")] = "cpu",
    server: flags.Server = None,
    precision: flags.Precision = None,
    option: flags.Options = None,
) -> None:
    """Make a picture or a video, or edit a picture."""
    from corestage.cli.connection import connect

    if not server and (detach or not model):
        raise InvalidRequest(
            "--detach needs --server" if detach else "give --model-path or --server"
        )
    if not output and media_out.names_a_format(output_path):
        output_path.parent.mkdir(parents=True, exist_ok=True)
        output = output_path
    options = flags.parse_options(
        option,
        negative_prompt=negative_prompt,
        width=width,
        height=height,
        num_frames=num_frames,
        fps=fps,
        num_inference_steps=num_inference_steps,
        guidance_scale=guidance_scale,
        format=output and media_out.format_for(output),
        previews=True if preview else None,
        mask=True if mask_path else None,
        strength=strength,
        decoder=tiny_decoder and "tiny",
    )
    seed = secrets.randbits(32) if seed is None else seed
    choices: Choices = {"model": model if server else "", "seed": seed, "options": options}
    download_tiny = not server and options.get("decoder", "").lower() == "tiny"
    settings = flags.parse_options(
        None,
        transformer=transformer,
        lora="\n".join(map(os.path.expanduser, lora)) if lora else None,
        tiny_decoder=tiny_decoder or download_tiny or None,
        tp_size=tp_size,
        compile=enable_torch_compile or None,
    )
    images = [_read(name) for name in (*(image_path or ()), mask_path) if name is not None]
    if not detach:
        if not output:
            output_path.mkdir(parents=True, exist_ok=True)
        for path in filter(None, (output or output_path / "new", preview)):
            media_out.check_writable(path)

    with connect(server, "generate", model, precision, settings) as client:
        if detach:
            print(client.jobs.submit(prompt, images=images, **choices).id)
            return
        with media_out.showing_progress() as show:
            made = client.generate(
                prompt,
                images=images,
                on_preview=media_out.preview_saver(preview) if preview else None,
                **(choices | {"on_progress": show}),
            )
    output = output or fresh_path(output_path, prompt[:40], media_out.suffix_of(made.mime_type))
    media_out.save_render(made, output)
    print(f"{output} (seed {seed})", file=sys.stderr if output == Path("-") else sys.stdout)


def _read(name: str) -> bytes:
    """The server takes only bytes, so a URL is fetched here."""
    if not name.lower().startswith(("http://", "https://")):
        return Path(name).read_bytes()
    try:
        asked = urllib.request.Request(name, headers={"User-Agent": "corestage"})
        with urllib.request.urlopen(asked, timeout=30) as response:
            data: bytes = response.read(_MOST_IMAGE_BYTES + 1)
    except (OSError, ValueError, HTTPException) as error:
        raise InvalidRequest(f"cannot fetch {name}: {error}") from None
    if len(data) > _MOST_IMAGE_BYTES:
        raise InvalidRequest(f"{name} is over {_MOST_IMAGE_BYTES >> 20} MiB")
    return data
