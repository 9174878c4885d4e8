"""The JSON files of a Qwen3-TTS checkpoint, with the published sizes or tiny ones."""

FIRST_SPECIAL_ID = 151643
KINDS = {"CustomVoice": "custom_voice", "VoiceDesign": "voice_design", "Base": "base"}
CONTROL_IDS = {"pad": 2148, "bos": 2149, "eos_token": 2150, "think": 2154, "nothink": 2155}
CONTROL_IDS |= {"think_bos": 2156, "think_eos": 2157}
LANGUAGE_IDS = {"english": 2050, "german": 2053, "chinese": 2055, "sichuan_dialect": 2062}


def stack(layers, width, hidden, heads, kv_heads, head_size):
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "head_dim": head_size,
    }


def model_config(variant, tiny):
    size, kind = variant.split("-")
    wide = 2 if size == "1.7B" else 1

    def decoder(layers, scale):
        shape = (2, 64 * scale, 192 * scale, 4, 2, 32)
        shape = shape if tiny else (layers, 1024 * scale, 3072 * scale, 16, 8, 128)
        return stack(*shape) | {"rms_norm_eps": 1e-6, "rope_theta": 1e6, "num_code_groups": 16}

    sections = [6, 5, 5] if tiny else [24, 20, 20]
    custom = kind == "CustomVoice"
    talker = decoder(28, wide) | {
        "code_predictor_config": decoder(5, 1) | {"vocab_size": 2048},
        "vocab_size": 3072,
        "text_vocab_size": 151936,
        "text_hidden_size": 32 if tiny else 2048,
        "rope_scaling": {"rope_type": "default", "interleaved": True, "mrope_section": sections},
        "codec_language_id": LANGUAGE_IDS,
        "spk_id": {"eric": 2875, "ryan": 3061} if custom else {},
        "spk_is_dialect": {"eric": "sichuan_dialect", "ryan": False} if custom else {},
        **{f"codec_{name}_id": number for name, number in CONTROL_IDS.items()},
    }
    speaker = {"enc_dim": talker["hidden_size"], "sample_rate": 24_000}
    speaker |= {"enc_channels": [32] * 4 + [96]} if tiny else {}
    tokens = {"im_start": 151644, "im_end": 151645, "tts_pad": 151671, "tts_bos": 151672}
    return {
        "model_type": "qwen3_tts",
        "tokenizer_type": "qwen3_tts_tokenizer_12hz",
        "tts_model_size": "1b7" if wide == 2 else "0b6",
        "tts_model_type": KINDS[kind],
        "talker_config": talker,
        **{f"{name}_token_id": number for name, number in (tokens | {"tts_eos": 151673}).items()},
        **({"speaker_encoder_config": speaker} if kind == "Base" else {}),
    }


def codec_config(tiny):
    decoder = stack(2, 32, 64, 4, 4, 16) if tiny else stack(8, 512, 1024, 16, 16, 64)
    encoder = stack(2, 32, 64, 2, 2, 16) if tiny else stack(8, 512, 2048, 8, 8, 64)
    return {
        "model_type": "qwen3_tts_tokenizer_12hz",
        "output_sample_rate": 24_000,
        "decode_upsample_rate": 1920,
        "decoder_config": decoder
        | {
            "latent_dim": 64 if tiny else 1024,
            "codebook_dim": 32 if tiny else 512,
            "decoder_dim": 192 if tiny else 1536,
            "codebook_size": 2048,
            "num_quantizers": 16,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10_000,
            "sliding_window": 72,
            "upsample_rates": [8, 5, 4, 3],
            "upsampling_ratios": [2, 2],
        },
        "encoder_config": encoder
        | {
            "num_filters": 4 if tiny else 64,
            "codebook_dim": 16 if tiny else 256,
            "vector_quantization_hidden_dimension": 16 if tiny else 256,
            "upsample_groups": encoder["hidden_size"],
            "codebook_size": 2048,
            "num_quantizers": 32,
            "kernel_size": 7,
            "last_kernel_size": 3,
            "residual_kernel_size": 3,
            "upsampling_ratios": [8, 6, 5, 4],
        },
    }


def configs(variant, tiny):
    """By file name. `variant` is such as 0.6B-CustomVoice."""
    sampling = {"temperature": 0.9, "top_k": 50, "top_p": 1.0}
    specials = enumerate(["<|endoftext|>", "<|im_start|>", "<|im_end|>"], start=FIRST_SPECIAL_ID)
    return {
        "config.json": model_config(variant, tiny),
        "generation_config.json": {
            "do_sample": True,
            "subtalker_dosample": True,
            "repetition_penalty": 1.05,
            **sampling,
            **{f"subtalker_{name}": value for name, value in sampling.items()},
        },
        "tokenizer_config.json": {
            "tokenizer_class": "Qwen2Tokenizer",
            "added_tokens_decoder": {i: {"content": name, "special": True} for i, name in specials},
        },
        "preprocessor_config.json": {"processor_class": "Qwen3TTSProcessor"},
        "speech_tokenizer/config.json": codec_config(tiny),
        "speech_tokenizer/preprocessor_config.json": {
            "feature_extractor_type": "EncodecFeatureExtractor",
            "sampling_rate": 24_000,
        },
    }
