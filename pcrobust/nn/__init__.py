"""Networks: the classifier contract, fast layers, weights files and wrapped modules."""
