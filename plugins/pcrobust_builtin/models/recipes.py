"""The recipes that several networks share. Rates that fall by samples assume ModelNet40's size."""

from pcrobust import Recipe

# Published recipes use every point from the start, and Adam with a rate that falls in steps.
PUBLISHED = Recipe(full_from=0, optimiser="adam", learning_rate=1e-3, schedule="step", weight_decay=0)
POINTNET_PUBLISHED = PUBLISHED.changed(epochs=250, scale=1, shift=0, jitter=0.01)

# Neighbourhoods make full clouds far dearer than thinned ones, so these networks see fewer of them.
SHORT = Recipe(half_from=0.88, full_from=0.975, label_smoothing=0.2, learning_rate=2e-3)
