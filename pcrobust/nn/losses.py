"""Losses that attacks share."""

import torch
from torch import Tensor

# How far past the decision boundary an attack must get, so that rounding cannot undo its success.
SAFE_MARGIN = 1e-3


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """(B,): the label's logit minus the largest other one. Negative means misclassified."""
    own = logits.gather(1, labels[:, None])[:, 0]
    return own - logits.scatter(1, labels[:, None], -torch.inf).amax(1)
