"""The parts that decoders are written with. Weights have the names of transformers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from corestage_runtime.decoding.rotary import Rotary, context_of
from corestage_runtime.ops.builder import Activation, Builder, KVLayer, Norm
from corestage_runtime.ops.kv_cache import KVLayout
from corestage_runtime.ops.planning import Buffer
from corestage_runtime.weights.matrices import Matrix, Weights
from corestage_stages import InvalidRequest

_ACTIVATIONS: dict[str, Activation] = {
    "silu": "silu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}


@dataclass(frozen=True)
class Layer:
    name: str
    kv: KVLayer


class Blocks:
    """The parts of a decoder, for a config and weights that have the names of transformers."""

    def __init__(
        self, weights: Weights, prefix: str, config: Mapping[str, Any], *, exact: bool
    ) -> None:
        """`prefix` is what precedes `layers.0`. If `exact`, the cache is in float32."""
        self.config: Mapping[str, Any] = config
        self._weights, self._prefix = weights, prefix
        self.width: int = config["hidden_size"]
        self.heads: int = config["num_attention_heads"]
        self.head_size: int = config.get("head_dim") or self.width // self.heads
        kv_heads = config.get("num_key_value_heads") or self.heads
        self.layout = KVLayout(config["num_hidden_layers"], kv_heads, self.head_size, exact)
        self.ops: Builder = Builder()
        self.x: Buffer = self.ops.argument(self.width)
        """It holds the embeddings, is the residual stream, and must end as the final states."""
        self.layers = [Layer(f"layers.{kv.layer}", kv) for kv in self.ops.cache(self.layout)]
        """Each has a `name` such as `layers.0`, and its `kv`."""
        self.rotaries: list[Rotary] = []
        """One for each call of `angles`. Its `angles(positions, long)` fills that argument."""
        self.matrices: list[Matrix] = []
        self.norm_offset: float = 0
        """Added to every norm's weights."""

    @property
    def context(self) -> int:
        """The most positions that the model takes."""
        return context_of(self.config)

    def angles(self, config: Mapping[str, Any]) -> Buffer:
        """A new argument, for the rotary embeddings that `config` describes."""
        self.rotaries.append(rotary := Rotary.of(config, self.head_size))
        return self.ops.argument(2 * len(rotary.frequencies))

    def norm(self, x: Buffer, name: str, size: int = 0, **where: Buffer | None) -> Buffer:
        """RMSNorm, of each `size` features if that is given. `where` is `out` or `add_to`."""
        weight = self._weights.tensors.floats(f"{self._prefix}.{name}.weight", (size or x.width,))
        norm = Norm(weight + self.norm_offset, self.config["rms_norm_eps"])
        return self.ops.norm(x, norm, **where)

    def attention(
        self,
        x: Buffer,
        layer: Layer,
        angles: Buffer,
        *,
        head_norms: bool = False,
        window: int = 0,
        scale: float | None = None,
        add_to: Buffer | None = None,
    ) -> Buffer:
        """Causal self-attention, with its four projections."""
        at, size = f"{layer.name}.self_attn", self.head_size
        heads = {"q": self.heads, "k": self.layout.heads, "v": self.layout.heads}
        projections = (self._matrix(f"{at}.{p}_proj", n * size, x.width) for p, n in heads.items())
        queries, keys, values = self.ops.linears(x, *projections)
        for name, part in (("q", queries), ("k", keys)):
            if head_norms:
                self.norm(part, f"{at}.{name}_norm", size, out=part)
            self.ops.rotate(part, angles, size)
        self.ops.store(keys, values, layer.kv)
        mixed = self.ops.attend(queries, layer.kv, causal=True, window=window, scale=scale)
        out = self._matrix(f"{at}.o_proj", x.width, mixed.width)
        return self.ops.linear(mixed, out, add_to=add_to)

    def feed_forward(
        self, x: Buffer, layer: Layer, activation: str, add_to: Buffer | None = None
    ) -> Buffer:
        """The gated kind. `activation` is named as in transformers."""
        if activation not in _ACTIVATIONS:
            raise InvalidRequest(f"the activation {activation!r} is not supported")
        at, size = f"{layer.name}.mlp", self.config["intermediate_size"]
        gate, up = (self._matrix(f"{at}.{part}_proj", size, x.width) for part in ("gate", "up"))
        hidden = self.ops.gated(x, gate, up, _ACTIVATIONS[activation])
        down = self._matrix(f"{at}.down_proj", x.width, size)
        return self.ops.linear(hidden, down, add_to=add_to)

    def _matrix(self, name: str, outputs: int, inputs: int) -> Matrix:
        self.matrices.append(self._weights.matrix(f"{self._prefix}.{name}", (outputs, inputs)))
        return self.matrices[-1]


def llama_layers(
    net: Blocks, *, head_norms: bool = False, window: Callable[[int], int] = lambda layer: 0
) -> Blocks:
    """Llama's stack, which most decoders share: a norm before each part, and one at the end."""
    x, angles = net.x, net.angles(net.config)
    for i, layer in enumerate(net.layers):
        normed = net.norm(x, f"{layer.name}.input_layernorm")
        net.attention(normed, layer, angles, head_norms=head_norms, window=window(i), add_to=x)
        normed = net.norm(x, f"{layer.name}.post_attention_layernorm")
        net.feed_forward(normed, layer, net.config.get("hidden_act", "silu"), add_to=x)
    net.norm(x, "norm", out=x)
    return net
