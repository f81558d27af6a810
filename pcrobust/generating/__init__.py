"""Running an attack: the unit frame, gradient checks and repairs, and fallbacks."""
