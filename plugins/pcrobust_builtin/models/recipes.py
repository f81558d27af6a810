"""The recipes that several networks share. Rates that fall by samples assume ModelNet40's size."""

from pcrobust import Recipe

# Published recipes use every point from the start, and Adam with a rate that falls in steps.
PUBLISHED = Recipe(full_from=0, optimiser="adam", learning_rate=1e-3, schedule="step", weight_decay=0)
POINTNET_PUBLISHED = PUBLISHED.changed(epochs=250, scale=1, shift=0, jitter=0.01)

# Neighbourhoods make full clouds far dearer than thinned ones, so these networks see fewer of them.
SHORT = Recipe(half_from=0.88, full_from=0.975, label_smoothing=0.2, learning_rate=2e-3)

# DGCNN's recipe, which later papers took over.
SGD_PUBLISHED = PUBLISHED.changed(
    optimiser="sgd",
    learning_rate=0.1,
    schedule="cosine",
    weight_decay=1e-4,
    label_smoothing=0.2,
    rotate=False,
    scale=1.5,
    shift=0.2,
)

# A GPU takes about as long to start a small update as to run a large one.
SHORT_ON_GPU = SHORT.changed(epochs=40, batch_size=64, half_from=0.4, full_from=0.75)
