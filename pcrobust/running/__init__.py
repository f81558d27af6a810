"""From a suite to results: the plan, the runner and the store."""
