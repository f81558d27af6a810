from pcrobust import Classifier, Defense


class NoDefense(Defense):
    """The model as it is."""

    name = "none"

    def defend(self, model: Classifier) -> Classifier:
        return model
