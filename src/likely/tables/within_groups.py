"""What is the same in all rows of a group."""

import numpy as np


def one_for_each_group(codes: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """Each group's value, by its code from 0, or None if the values vary within a group."""
    own = np.zeros(codes.max() + 1, values.dtype)
    own[codes] = values
    return own if np.array_equal(own[codes], values) else None
