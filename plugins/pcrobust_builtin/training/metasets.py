"""MetaSets (Huang, Cao, Wang, Wang and Long, CVPR 2021)."""

import torch
from torch import Tensor

from pcrobust import Learner, Samples, Validation
from pcrobust_builtin.training.meta_learning import MetaScheme
from pcrobust_builtin.training.thinning import THINNINGS, thinned


class MetaSets(MetaScheme):
    """Meta-learning over ten ways to thin a cloud. Those with a higher validation loss are drawn more."""

    name = "metasets"

    def loss(self, learner: Learner, samples: Samples) -> Tensor:
        chances = learner.state.get("chances", torch.ones(len(THINNINGS)))
        losses = [
            self.task_loss(learner, *learner.batch(thinned(samples, task)))
            for task in torch.multinomial(chances, self.tasks, replacement=True).tolist()
        ]
        return torch.stack(losses).mean()

    def after_epoch(self, learner: Learner) -> Validation:
        losses = torch.tensor([learner.validation_loss(thinning) for thinning in THINNINGS])
        learner.state["chances"] = losses.softmax(0)
        return Validation(float(losses.mean()))
