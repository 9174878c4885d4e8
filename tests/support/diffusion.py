"""Random checkpoints in the published layouts, tiny unless told otherwise."""

import io
import json

import av
import diffusers as d
import numpy as np
import torch
import transformers as t
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from corestage_diffusers.processor import PictureProcessor

_SPECIAL = ["<pad>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
_SPECIAL += ["<|image_pad|>", "<|video_pad|>"]
_VOCABULARY = 4096
_CHAT = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}"


def tokenizer(longest=512):
    alphabet = _SPECIAL + sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({token: i for i, token in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer, bytewise.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    bytewise.add_special_tokens(_SPECIAL)
    how = {"pad_token": "<pad>", "chat_template": _CHAT, "model_max_length": longest}
    return t.PreTrainedTokenizerFast(tokenizer_object=bytewise, **how)


def _language_model(layers, **sizes):
    tiny = {"hidden_size": 64, "intermediate_size": 64, "vocab_size": _VOCABULARY}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    return tiny | heads | {"num_hidden_layers": layers} | sizes


def _qwen3(layers, **sizes):
    shape = _language_model(layers, **{"head_dim": 16, "tie_word_embeddings": True} | sizes)
    return t.Qwen3ForCausalLM(t.Qwen3Config(**shape))


def _t5(config):
    return config(vocab_size=_VOCABULARY, d_model=64, d_kv=16, d_ff=64, num_layers=2, num_heads=2)


def _clip():
    return t.CLIPTextModel(t.CLIPTextConfig(**_language_model(2), eos_token_id=0, bos_token_id=1))


def _vae(kind=d.AutoencoderKL, widths=(8, 8, 16, 16), groups=4, **how):
    levels = {
        f"{way}_block_types": [f"{way.title()}{part}Block2D"] * 4
        for way, part in (("down", "Encoder"), ("up", "Decoder"))
    }
    return kind(
        block_out_channels=widths, norm_num_groups=groups, **levels, **{"layers_per_block": 1} | how
    )


def _flux_vae():
    plain = {"use_quant_conv": False, "use_post_quant_conv": False, "sample_size": 64}
    return _vae(latent_channels=16, scaling_factor=0.36, shift_factor=0.12, **plain)


def _flow(**how):
    return d.FlowMatchEulerDiscreteScheduler(shift=3.0, **how)


def z_image():
    shape = {"dim": 384, "n_heads": 4, "n_kv_heads": 4, "axes_dims": [32, 32, 32]}
    transformer = d.ZImageTransformer2DModel(
        n_layers=2, n_refiner_layers=1, cap_feat_dim=64, **shape
    )
    for token in (transformer.x_pad_token, transformer.cap_pad_token):
        token.data.normal_()
    return d.ZImagePipeline(_flow(), _flux_vae(), _qwen3(2), tokenizer(), transformer)


def flux():
    transformer = d.FluxTransformer2DModel(
        num_layers=1,
        num_single_layers=1,
        num_attention_heads=2,
        joint_attention_dim=64,
        pooled_projection_dim=64,
        guidance_embeds=True,
    )
    encoders = _clip(), tokenizer(77), t.T5EncoderModel(_t5(t.T5Config)), tokenizer()
    return d.FluxPipeline(_flow(use_dynamic_shifting=True), _flux_vae(), *encoders, transformer)


def klein(heads=2, layers=(1, 1), text=None, vae=None):
    encoder = _qwen3(**{"layers": 28} | (text or {}))
    transformer = d.Flux2Transformer2DModel(
        num_layers=layers[0],
        num_single_layers=layers[1],
        num_attention_heads=heads,
        joint_attention_dim=3 * encoder.config.hidden_size,
        guidance_embeds=False,
    )
    decoder = _vae(d.AutoencoderKLFlux2, latent_channels=32, **vae or {})
    decoder.bn.running_var.uniform_(0.5, 2)
    scheduler = _flow(use_dynamic_shifting=True)
    return d.Flux2KleinPipeline(scheduler, decoder, encoder, tokenizer(), transformer, True)


def qwen_edit():
    rope = {"rope_type": "default", "mrope_section": [4, 6, 6], "rope_theta": 1e6}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 1}
    config = t.Qwen2_5_VLConfig(
        text_config=_language_model(2, rope_parameters=rope, bos_token_id=1, eos_token_id=2),
        vision_config=vision | {"out_hidden_size": 64, "fullatt_block_indexes": []},
        vision_start_token_id=3,
        vision_end_token_id=4,
        image_token_id=5,
        video_token_id=6,
    )
    processor = PictureProcessor(t.Qwen2VLImageProcessorPil(max_pixels=112 * 112), tokenizer(2048))
    transformer = d.QwenImageTransformer2DModel(
        num_layers=1,
        num_attention_heads=2,
        attention_head_dim=32,
        joint_attention_dim=64,
        axes_dims_rope=(8, 12, 12),
    )
    vae = d.AutoencoderKLQwenImage(base_dim=2, num_res_blocks=1)
    encoder = t.Qwen2_5_VLForConditionalGeneration(config)
    return d.QwenImageEditPipeline(
        _flow(use_dynamic_shifting=True), vae, encoder, tokenizer(2048), processor, transformer
    )


def _wan(vae, channels, expand_timesteps=False, **sizes):
    shape = {"num_attention_heads": 2, "ffn_dim": 256, "num_layers": 2, "text_dim": 64} | sizes
    transformer = d.WanTransformer3DModel(in_channels=channels, out_channels=channels, **shape)
    for name, weight in transformer.named_parameters():
        if "norm_" in name:  # or ranks that took the wrong part of these would not show it
            weight.data.uniform_(0.5, 2)
    flow = {"prediction_type": "flow_prediction", "use_flow_sigmas": True, "flow_shift": 5.0}
    encoder = t.UMT5EncoderModel(_t5(t.UMT5Config))
    scheduler = d.UniPCMultistepScheduler(**flow)
    return d.WanPipeline(
        tokenizer(), encoder, vae, scheduler, transformer, expand_timesteps=expand_timesteps
    )


def wan_ti2v():
    folded = {"is_residual": True, "in_channels": 12, "out_channels": 12, "patch_size": 2}
    spread = {"z_dim": 48, "latents_mean": [0.1] * 48, "latents_std": [0.7] * 48}
    vae = d.AutoencoderKLWan(8, num_res_blocks=1, scale_factor_spatial=16, **folded, **spread)
    return _wan(vae, 48, expand_timesteps=True)


def fast_wan(**sizes):
    return _wan(d.AutoencoderKLWan(4, num_res_blocks=1), 16, **sizes)


def sd_turbo():
    unet = d.UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(32, 64),
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=64,
        layers_per_block=1,
    )
    scheduler = d.EulerDiscreteScheduler(timestep_spacing="trailing", steps_offset=1)
    parts = _vae(), _clip(), tokenizer(77), unet, scheduler, None, None
    return d.StableDiffusionPipeline(*parts, requires_safety_checker=False)


# Each with the type that its publisher stores it in.
MAKERS = {
    "z-image": (z_image, torch.float32),
    "flux": (flux, torch.bfloat16),
    "klein": (klein, torch.bfloat16),
    "qwen-edit": (qwen_edit, torch.bfloat16),
    "wan-ti2v": (wan_ti2v, torch.float32),
    "fast-wan": (fast_wan, torch.bfloat16),
    "sd-turbo": (sd_turbo, torch.float16),
}
_AS_PUBLISHED = {
    "fast-wan": {"_class_name": "WanDMDPipeline"},
    "qwen-edit": {"processor": ["transformers", "Qwen2VLProcessor"]},
}


def make_checkpoint(name, folder, **sizes):
    """Gives the pipeline in float32, with the weights that were saved."""
    torch.manual_seed(0)
    maker, stored = MAKERS[name]
    pipeline = maker(**sizes)
    networks = [c.eval() for c in pipeline.components.values() if isinstance(c, torch.nn.Module)]

    def convert(dtype):
        for network in networks:
            kept = [
                buffer for key, buffer in network.named_buffers() if key.startswith("bn.running")
            ]
            for tensor in (*network.parameters(), *kept):
                tensor.data = tensor.data.to(dtype)

    convert(stored)
    pipeline.save_pretrained(folder)
    index = folder / "model_index.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | _AS_PUBLISHED.get(name, {})))
    if not sizes:
        convert(torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def config_of(**stages):
    """Each stage, given as its folder and any more TOML, in a pipeline of its name."""
    return "\n".join(
        f'[pipelines.{name}]\nstages = ["{name}"]\n[stages.{name}]\nmodel = "{folder}"\n'
        f"background = false\n{more}"  # or a busy machine would starve it
        for name, (folder, more) in stages.items()
    )


def pixels(media):
    if media.mime_type != "video/mp4":
        return np.asarray(Image.open(io.BytesIO(media.data)), int)
    with av.open(io.BytesIO(media.data)) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode()], int)
