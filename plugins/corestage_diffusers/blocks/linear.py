"""The linear layers around the blocks, and those that make their modulation."""

from torch import Tensor, nn

from corestage_diffusers.blocks.weights import Weights
from corestage_diffusers.layers import Replacement
from corestage_runtime import Builder, GemmBuilder, GemmLayer, Program

_FEW_ROWS = 4  # up to here, a layer waits for memory


class EngineLinear(Replacement):
    """Every token depends on its result, so it multiplies in floats where its weights are those."""

    def __init__(self, weights: Weights, linear: nn.Linear) -> None:
        super().__init__(linear.weight)
        self._team, self._part = weights.team, weights.whole(linear)

    def build(self, weights: Weights) -> None:
        layer, exact = weights.layer(self._part), self._team.precision == "float32"
        halves = not exact and self._team.pool.has_bfloat16
        self._many = self._gemm(layer, "bfloat16" if halves else "float32")
        only_gemm = layer.low_rank or (exact and layer.matrices[0].quantized)
        self._few = self._gemm(layer, "float32") if only_gemm else self._product(layer)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, self.in_features).float().contiguous()
        out = rows.new_empty(len(rows), self.out_features)
        (self._many if len(rows) > _FEW_ROWS else self._few).run([rows.numpy(), out.numpy()])
        return out.view(*x.shape[:-1], self.out_features)

    def _gemm(self, layer: GemmLayer, arithmetic: str) -> Program:
        net = GemmBuilder(arithmetic)
        net.gemm([net.argument(self.in_features)], layer, out=net.argument(self.out_features))
        return net.build(self._team.pool)

    def _product(self, layer: GemmLayer) -> Program:
        (matrix,), net = layer.matrices, Builder()
        biased = matrix if layer.bias is None else matrix.with_bias(layer.bias)
        net.linear(net.argument(self.in_features), biased, out=net.argument(self.out_features))
        return net.build(self._team.pool)
