"""The one-to-one assignment of the largest total worth, for a batch of small square problems."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

MAX_SIZE_ON_GPU = 12  # the search over subsets doubles with each row


def best_assignment(worth: Tensor) -> Tensor:
    """Hungarian matching: give each row its own column, so that the total worth is as large as possible.

    worth: (batch, size, size), the gain from giving each row each column
    Returns the column of each row, (batch, size).
    """
    if worth.is_cuda and worth.shape[1] <= MAX_SIZE_ON_GPU:
        return assign_by_subsets(worth)
    assignments = []
    for problem in worth.cpu().numpy():
        _, columns = linear_sum_assignment(problem, maximize=True)
        assignments.append(columns)
    return torch.as_tensor(np.array(assignments), device=worth.device)


def assign_by_subsets(worth: Tensor) -> Tensor:
    """`best_assignment` as a fixed sequence of tensor operations, which on a GPU never waits for the host.

    It is dynamic programming over the sets of columns, each written as the bits of a number.
    """
    batch, size, _ = worth.shape
    all_columns = 2**size - 1
    impossible = 2**size  # one more "set", whose worth stays at minus infinity
    sets = torch.arange(impossible + 1, device=worth.device)[:, None]
    column_bits = 1 << torch.arange(size, device=worth.device)
    # (sets, size): what is left of each set when each column is taken out of it
    without = torch.where(sets & column_bits > 0, sets ^ column_bits, impossible)

    # best[:, s] is the most that the rows so far can earn from exactly the columns in the set s.
    best = torch.where(sets == 0, 0, -torch.inf).T.expand(batch, -1)
    choices = []  # for each row, (batch, sets): the column that it takes in that solution
    for row in worth.unbind(1):
        best, choice = (best[:, without] + row[:, None]).max(-1)
        choices.append(choice)

    # Walk back from the last row, for which all columns are in use.
    remaining = without.new_full((batch, 1), all_columns)
    columns: list[Tensor] = []
    for choice in reversed(choices):
        column = choice.gather(1, remaining)
        columns.insert(0, column)
        remaining = without[remaining, column]
    return torch.cat(columns, dim=1)
