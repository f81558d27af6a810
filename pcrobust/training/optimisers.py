"""The optimisers and schedules that a recipe names."""

from torch import nn, optim
from torch.optim import lr_scheduler

from pcrobust.plugins.recipe import Recipe

_LOWEST_RATE = 0.01  # as a share of the highest


def make_optimiser(network: nn.Module, recipe: Recipe) -> optim.Optimizer:
    parameters, rate, decay = network.parameters(), recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "sgd":
        return optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay)
    kind = optim.Adam if recipe.optimiser == "adam" else optim.AdamW
    return kind(parameters, rate, weight_decay=decay, fused=True)


def make_schedule(optimiser: optim.Optimizer, recipe: Recipe, batches: int) -> lr_scheduler.LRScheduler:
    """A schedule to step after every update, of which an epoch has `batches`."""
    updates = recipe.epochs * batches
    if recipe.schedule == "one_cycle":
        return lr_scheduler.OneCycleLR(optimiser, recipe.learning_rate, total_steps=updates)
    if recipe.schedule == "cosine":
        return lr_scheduler.CosineAnnealingLR(optimiser, updates, _LOWEST_RATE * recipe.learning_rate)
    return lr_scheduler.LambdaLR(
        optimiser,
        lambda update: max(_LOWEST_RATE, recipe.step_factor ** (update / batches // recipe.step_epochs)),
    )
