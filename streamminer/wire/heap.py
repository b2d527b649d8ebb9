"""Keeps the memory of one batch for the next."""

import numpy as np


def reuse_large_blocks() -> None:
    """Stop the C library from handing each batch's arrays back to the system, only to fault them in again.

    glibc keeps freed blocks up to the size of the largest it has seen freed (mallopt(3), M_MMAP_THRESHOLD).
    Without this, page faults take two thirds of the time that decoding a batch does.
    """
    np.empty(1 << 24, np.uint8)
