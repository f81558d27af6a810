"""From a suite to cells, with what they need and how long they take."""
