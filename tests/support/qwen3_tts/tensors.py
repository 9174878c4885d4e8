"""The names, shapes and random distributions of a Qwen3-TTS checkpoint's tensors.

No bias is zero and no norm, layer scale or codebook count is one, so an implementation that forgets
any of them gives a different answer.
"""

import math


class Plan(dict):
    """Tensor name -> (shape, mean, standard deviation)."""

    def add(self, name, shape, mean=0.0, std=1.0):
        self[name] = (tuple(shape), mean, std)

    def dense(self, name, *shape, gain=1.0, bias=False):
        """A linear layer [out, in] or a convolution [out, in, taps]."""
        self.add(f"{name}.weight", shape, std=gain / math.sqrt(math.prod(shape[1:])))
        if bias:
            self.add(f"{name}.bias", shape[:1], std=0.05 * gain)

    def conv(self, name, *shape, gain=1.0):
        self.dense(name, *shape, gain=gain, bias=True)

    def transposed(self, name, c_in, c_out, taps, stride, gain=1.0):
        self.add(f"{name}.weight", (c_in, c_out, taps), std=gain / math.sqrt(c_in * taps / stride))
        self.add(f"{name}.bias", (c_out,), std=0.05)

    def norm(self, name, n, bias=False):
        self.add(f"{name}.weight", (n,), 1.0, 0.1)
        if bias:
            self.add(f"{name}.bias", (n,), std=0.05)

    def snake(self, name, n):
        self.add(f"{name}.alpha", (n,), std=0.2)  # both are stored as logarithms
        self.add(f"{name}.beta", (n,), 0.5, 0.2)

    def codebook(self, name, sums, n, dim):
        self.add(f"{name}.cluster_usage", (n,), 2.0, 0.25)
        self.add(f"{name}.{sums}", (n, dim), std=0.7)

    def layers(self, prefix, c, kind):
        """`kind`: 'qwen' (q/k norms), 'vocoder' (layer scales) or 'mimi' (LayerNorm, plain MLP)."""
        h, f, d = c["hidden_size"], c["intermediate_size"], c["head_dim"]
        q, kv = c["num_attention_heads"] * d, c["num_key_value_heads"] * d
        for i in range(c["num_hidden_layers"]):
            at = f"{prefix}.layers.{i}"
            for name, rows in (("q", q), ("k", kv), ("v", kv)):
                self.dense(f"{at}.self_attn.{name}_proj", rows, h)
            self.dense(f"{at}.self_attn.o_proj", h, q, gain=0.5)
            for name in ("input_layernorm", "post_attention_layernorm"):
                self.norm(f"{at}.{name}", h, bias=kind == "mimi")
            if kind == "mimi":
                self.dense(f"{at}.mlp.fc1", f, h)
                self.dense(f"{at}.mlp.fc2", h, f)
            else:
                self.dense(f"{at}.mlp.gate_proj", f, h)
                self.dense(f"{at}.mlp.up_proj", f, h)
                self.dense(f"{at}.mlp.down_proj", h, f, gain=0.5)
            if kind == "qwen":
                self.norm(f"{at}.self_attn.q_norm", d)
                self.norm(f"{at}.self_attn.k_norm", d)
            else:
                self.add(f"{at}.self_attn_layer_scale.scale", (h,), 0.5, 0.1)
                self.add(f"{at}.mlp_layer_scale.scale", (h,), 0.5, 0.1)
        if kind != "mimi":
            self.norm(f"{prefix}.norm", h)


def talker_plan(config):
    p, t = Plan(), config["talker_config"]
    cp, h, text = t["code_predictor_config"], t["hidden_size"], t["text_hidden_size"]
    p.layers("talker.model", t, "qwen")
    p.add("talker.model.text_embedding.weight", (t["text_vocab_size"], text))
    p.add("talker.model.codec_embedding.weight", (t["vocab_size"], h), std=0.5)
    p.dense("talker.text_projection.linear_fc1", text, text, bias=True)
    p.dense("talker.text_projection.linear_fc2", h, text, bias=True)
    p.dense("talker.codec_head", t["vocab_size"], h, gain=2.0)
    at = "talker.code_predictor"
    p.layers(f"{at}.model", cp, "qwen")
    for i in range(t["num_code_groups"] - 1):
        p.add(f"{at}.model.codec_embedding.{i}.weight", (cp["vocab_size"], h), std=0.5)
        p.dense(f"{at}.lm_head.{i}", cp["vocab_size"], cp["hidden_size"], gain=2.0)
    if cp["hidden_size"] != h:
        p.dense(f"{at}.small_to_mtp_projection", cp["hidden_size"], h, bias=True)
    if config["tts_model_type"] == "base":
        add_speaker_encoder(p, config["speaker_encoder_config"])
    return p


def add_speaker_encoder(p, c):
    width, *_, joined = c.get("enc_channels", [512, 512, 512, 512, 1536])
    p.conv("speaker_encoder.blocks.0.conv", width, 128, 5, gain=0.3)
    for i in (1, 2, 3):
        at = f"speaker_encoder.blocks.{i}"
        p.conv(f"{at}.tdnn1.conv", width, width, 1)
        p.conv(f"{at}.tdnn2.conv", width, width, 1)
        for j in range(7):
            p.conv(f"{at}.res2net_block.blocks.{j}.conv", width // 8, width // 8, 3)
        p.conv(f"{at}.se_block.conv1", 128, width, 1)
        p.conv(f"{at}.se_block.conv2", width, 128, 1)
    p.conv("speaker_encoder.mfa.conv", joined, joined, 1)
    p.conv("speaker_encoder.asp.tdnn.conv", 128, 3 * joined, 1)
    p.conv("speaker_encoder.asp.conv", joined, 128, 1)
    p.conv("speaker_encoder.fc", c["enc_dim"], 2 * joined, 1)


def add_vocoder(p, c):
    wide, latent, hidden = c["codebook_dim"], c["latent_dim"], c["hidden_size"]
    for part, count in (("rvq_first", 1), ("rvq_rest", c["num_quantizers"] - 1)):
        at = f"decoder.quantizer.{part}"
        p.dense(f"{at}.input_proj", wide // 2, wide, 1)
        p.dense(f"{at}.output_proj", wide, wide // 2, 1)
        for i in range(count):
            p.codebook(
                f"{at}.vq.layers.{i}._codebook", "embedding_sum", c["codebook_size"], wide // 2
            )
    p.conv("decoder.pre_conv.conv", latent, wide, 3)
    p.layers("decoder.pre_transformer", c, "vocoder")
    p.dense("decoder.pre_transformer.input_proj", hidden, latent, gain=0.7, bias=True)
    p.dense("decoder.pre_transformer.output_proj", latent, hidden, bias=True)
    for i, ratio in enumerate(c["upsampling_ratios"]):
        at = f"decoder.upsample.{i}"
        p.transposed(f"{at}.0.conv", latent, latent, ratio, ratio)
        p.conv(f"{at}.1.dwconv.conv", latent, 1, 7)
        p.norm(f"{at}.1.norm", latent, bias=True)
        p.dense(f"{at}.1.pwconv1", 4 * latent, latent, bias=True)
        p.dense(f"{at}.1.pwconv2", latent, 4 * latent, bias=True)
        p.add(f"{at}.1.gamma", (latent,), 0.5, 0.1)
    ch = c["decoder_dim"]
    p.conv("decoder.decoder.0.conv", ch, latent, 7, gain=0.8)
    for i, rate in enumerate(c["upsample_rates"], start=1):
        at = f"decoder.decoder.{i}.block"
        p.snake(f"{at}.0", ch)
        p.transposed(f"{at}.1.conv", ch, ch // 2, 2 * rate, rate, gain=0.75)
        ch //= 2
        for j in (2, 3, 4):
            p.snake(f"{at}.{j}.act1", ch)
            p.conv(f"{at}.{j}.conv1.conv", ch, ch, 7)
            p.snake(f"{at}.{j}.act2", ch)
            p.conv(f"{at}.{j}.conv2.conv", ch, ch, 1, gain=0.3)
    p.snake(f"decoder.decoder.{i + 1}", ch)
    p.conv(f"decoder.decoder.{i + 2}.conv", 1, ch, 7, gain=0.12)  # keeps clear of the clamp at 1


def add_audio_encoder(p, c):
    ch, hidden, dim = c["num_filters"], c["hidden_size"], c["codebook_dim"]
    at = "encoder.encoder.layers"
    p.conv(f"{at}.0.conv", ch, 1, c["kernel_size"], gain=4.0)
    for i, ratio in enumerate(reversed(c["upsampling_ratios"])):
        p.conv(f"{at}.{3 * i + 1}.block.1.conv", ch // 2, ch, c["residual_kernel_size"])
        p.conv(f"{at}.{3 * i + 1}.block.3.conv", ch, ch // 2, 1)
        p.conv(f"{at}.{3 * i + 3}.conv", 2 * ch, ch, 2 * ratio)
        ch *= 2
    p.conv(f"{at}.{3 * i + 5}.conv", hidden, ch, c["last_kernel_size"])
    p.layers("encoder.encoder_transformer", c, "mimi")
    p.dense("encoder.downsample.conv", hidden, hidden, 4)
    for part, count in (("semantic", 1), ("acoustic", c["num_quantizers"] - 1)):
        at = f"encoder.quantizer.{part}_residual_vector_quantizer"
        p.dense(f"{at}.input_proj", dim, hidden, 1)
        p.dense(f"{at}.output_proj", hidden, dim, 1)
        for i in range(count):
            p.codebook(f"{at}.layers.{i}.codebook", "embed_sum", c["codebook_size"], dim)
            p.add(f"{at}.layers.{i}.codebook.initialized", (1,), 1.0, 0.0)


def speech_plan(config):
    p = Plan()
    add_vocoder(p, config["decoder_config"])
    add_audio_encoder(p, config["encoder_config"])
    return p
