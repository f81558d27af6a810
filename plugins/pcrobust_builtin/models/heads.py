"""The last layers of most networks."""

from torch import nn

from pcrobust.nn.layers import Dense


def two_layer_head(
    inputs: int, classes: int, dropout: float, slope: float = 0.0, first_bias: bool = True
) -> nn.Sequential:
    """From one vector per cloud, through 512 and 256 channels, to the logits."""
    return nn.Sequential(
        Dense(inputs, 512, first_bias, slope),
        nn.Dropout(dropout),
        Dense(512, 256, slope=slope),
        nn.Dropout(dropout),
        nn.Linear(256, classes),
    )
