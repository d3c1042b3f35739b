"""SGAlign and the map head's first layer, as one step that never builds the aligned features.

The paper cuts every interval into bins, averages interpolated samples in each, and applies a linear layer to all the
bins. Both steps are linear, so they can swap: each bin's weights are applied to the nodes, and a fixed sparse matrix
then adds up the samples. At the paper's size that takes 2 billion multiply-adds in place of 69, and saves 512 MiB.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.models.two_stage.common import Array


def cell_intervals(nodes: int, max_length_nodes: int) -> Array:
    """The interval of each cell of the map, in nodes, (starts x lengths, 2). Some run past the window's end."""
    starts, lengths = np.meshgrid(np.arange(nodes), np.arange(1, max_length_nodes + 1), indexing="ij")
    return np.column_stack([starts.ravel(), (starts + lengths).ravel()]).astype(float)


def sampling_matrix(nodes: int, max_length_nodes: int, bins: int) -> sparse.csr_array:
    """(cells, nodes x bins): how much each node counts in each bin of each cell."""
    starts, ends = cell_intervals(nodes, max_length_nodes).T
    lengths = ends - starts
    # A cell spans its first node to its last, with half its length more on each side.
    # One that runs past the window is never scored, but its neighbours read it. It spans the first two nodes.
    fits = ends <= nodes
    lefts = np.where(fits, starts - lengths / 2, 0)
    spans = np.where(fits, 2 * lengths - 1, 1)
    samples_per_bin = np.ceil(spans / bins).astype(np.int64)

    # One entry for each sample of each cell. The samples are evenly spaced over the span.
    counts = bins * samples_per_bin
    cells, samples = (np.arange(counts.max()) < counts[:, None]).nonzero()
    positions = lefts[cells] + (samples + 0.5) * spans[cells] / counts[cells]
    sample_bins = samples // samples_per_bin[cells]
    weights = ((positions >= -1) & (positions <= nodes)) / samples_per_bin[cells]

    positions = positions.clip(0, nodes - 1)
    below = positions.astype(np.int64).clip(max=nodes - 2)
    share_above = positions - below
    shape = (len(starts), nodes * bins)
    from_below = sparse.csr_array((weights * (1 - share_above), (cells, below * bins + sample_bins)), shape)
    from_above = sparse.csr_array((weights * share_above, (cells, (below + 1) * bins + sample_bins)), shape)
    return from_below + from_above


class SparseRows(NamedTuple):
    """A sparse matrix in the form that `embedding_bag` takes, which is fast and repeatable on every device."""

    columns: Tensor
    row_offsets: Tensor
    values: Tensor

    def times(self, dense: Tensor) -> Tensor:
        values = self.values.to(dense.dtype)
        return F.embedding_bag(
            self.columns, dense.contiguous(), self.row_offsets, mode="sum", per_sample_weights=values
        )


@lru_cache(maxsize=4)
def _matrix_and_transpose(nodes: int, max_length_nodes: int, bins: int, device: torch.device) -> list[SparseRows]:
    matrix = sampling_matrix(nodes, max_length_nodes, bins)
    return [
        SparseRows(
            columns=torch.tensor(rows.indices, dtype=torch.int64, device=device),
            row_offsets=torch.tensor(rows.indptr[:-1], dtype=torch.int64, device=device),
            values=torch.tensor(rows.data, dtype=torch.float32, device=device),
        )
        for rows in (matrix, matrix.T.tocsr())
    ]


class _SparseProduct(torch.autograd.Function):
    """matrix @ dense. Its gradient is a product with the stored transpose, where autograd would sort the entries."""

    @staticmethod
    def forward(context: Any, dense: Tensor, matrix: SparseRows, transpose: SparseRows) -> Tensor:
        context.transpose = transpose
        return matrix.times(dense.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transpose.times(gradient), None, None


class AlignedLinear(nn.Module):
    def __init__(self, inputs: int, outputs: int, max_length_nodes: int, bins: int) -> None:
        super().__init__()
        self.max_length_nodes = max_length_nodes
        self.bins = bins
        bound = (bins * inputs) ** -0.5  # that of a linear layer on all the bins
        self.weight = nn.Parameter(torch.empty(bins * outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, nodes: Tensor) -> Tensor:
        """(batch, nodes, inputs) to (batch, starts, lengths, outputs)."""
        batch, count, _ = nodes.shape
        matrices = _matrix_and_transpose(count, self.max_length_nodes, self.bins, nodes.device)
        projected = F.linear(nodes, self.weight).view(batch, count * self.bins, -1)
        cells = torch.stack([_SparseProduct.apply(window, *matrices) for window in projected])
        return cells.unflatten(1, (count, self.max_length_nodes)) + self.bias
