"""A Transformer whose few tokens attend to one another, and to a longer context."""

from torch import Tensor, nn


class QueryTransformer(nn.Module):
    def __init__(self, width: int, blocks: int, heads: int, expansion: int, dropout: float) -> None:
        super().__init__()
        shape = width, heads, expansion * width, dropout
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(*shape, "gelu", batch_first=True, norm_first=True)
            for _ in range(blocks)
        )
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, queries: Tensor, context: Tensor) -> Tensor:
        """(B, N, width) and (B, M, width) -> (B, N, width)"""
        context = self.before(context)
        for layer in self.layers:
            queries = layer(queries, context)
        outputs: Tensor = self.after(queries)
        return outputs
