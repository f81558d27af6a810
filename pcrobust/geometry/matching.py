"""Comparing two clouds as exact multisets of points."""

import numpy as np


def point_codes(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One integer per row of each cloud, equal exactly where the coordinates are equal."""
    rows = np.ascontiguousarray(np.vstack([first[:, :3], second[:, :3]]) + 0.0)  # -0.0 becomes 0.0
    codes = np.unique(rows.view(f"V{3 * rows.itemsize}")[:, 0], return_inverse=True)[1]
    return codes[: len(first)], codes[len(first) :]


def match_rows(clean: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """For each row of `changed`, the equal row of `clean`, or -1. No row is matched twice."""
    clean_codes, changed_codes = point_codes(clean, changed)
    matches = np.full(len(changed), -1)
    # Rows that stayed in place come first, so that duplicates pair up with themselves.
    shared = min(len(clean), len(changed))
    in_place = np.flatnonzero(clean_codes[:shared] == changed_codes[:shared])
    matches[in_place] = in_place
    free: dict[int, list[int]] = {}
    for row in np.setdiff1d(np.arange(len(clean)), in_place)[::-1].tolist():
        free.setdefault(clean_codes[row], []).append(row)
    for row in np.flatnonzero(matches < 0).tolist():
        if candidates := free.get(changed_codes[row]):
            matches[row] = candidates.pop()
    return matches


def keeps_order(clean: np.ndarray, changed: np.ndarray) -> bool:
    """Whether the points that neither cloud has more of come in the same order in both."""
    clean_codes, changed_codes = point_codes(clean, changed)
    size = len(clean) + len(changed)
    untouched = np.bincount(clean_codes, minlength=size) == np.bincount(changed_codes, minlength=size)
    return np.array_equal(clean_codes[untouched[clean_codes]], changed_codes[untouched[changed_codes]])
