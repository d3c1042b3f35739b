"""The one-to-one assignment of the largest total worth, for a batch of small square problems."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

MAX_SIZE_ON_GPU = 12  # the search over subsets doubles with each row


def best_assignment(worth: Tensor) -> Tensor:
    """The column of each row, (batch, size), from `worth`, (batch, size, size)."""
    if worth.is_cuda and worth.shape[1] <= MAX_SIZE_ON_GPU:
        return assign_by_subsets(worth)
    columns = [linear_sum_assignment(problem, maximize=True)[1] for problem in worth.cpu().numpy()]
    return torch.as_tensor(np.array(columns), device=worth.device)


def assign_by_subsets(worth: Tensor) -> Tensor:
    """Exact, like the Hungarian method, but a fixed sequence of tensor operations that never waits for the host.

    After row r, `best[s]` is the most that rows 0 to r can earn from exactly the columns in the bit set s.
    """
    batch, size, _ = worth.shape
    sets, bits = torch.arange(2**size + 1, device=worth.device)[:, None], 1 << torch.arange(size, device=worth.device)
    without = torch.where(sets & bits > 0, sets ^ bits, 2**size)  # the last set stands for "impossible"
    best, choices = torch.where(sets == 0, 0, -torch.inf).T.expand(batch, -1), []
    for row in worth.unbind(1):
        best, choice = (best[:, without] + row[:, None]).max(-1)
        choices.append(choice)
    remaining, columns = without.new_full((batch, 1), 2**size - 1), []
    for choice in reversed(choices):
        columns.append(choice.gather(1, remaining))
        remaining = without[remaining, columns[-1]]
    return torch.cat(columns[::-1], dim=1)
