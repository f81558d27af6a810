"""Several defenses as one."""

from typing import Any

from pcrobust.models.classifier import Classifier
from pcrobust.models.wrap import wrap
from pcrobust.plugins.contracts import Defense
from pcrobust.support.hashing import digest


class Chain(Defense):
    """A cloud passes the first defense first."""

    name = "chain"

    links: tuple[Defense, ...]

    @property
    def short_name(self) -> str:
        return "+".join(link.short_name for link in self.links)

    @property
    def params(self) -> dict[str, Any]:
        return {"links": [{"name": link.name, **link.params} for link in self.links]}

    @property
    def identity(self) -> str:
        return digest(self.name, [link.identity for link in self.links])

    def defend(self, model: Classifier) -> Classifier:
        for link in reversed(self.links):
            model = wrap(link.defend(model))
        return model
