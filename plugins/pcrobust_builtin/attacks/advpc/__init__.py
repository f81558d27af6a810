"""AdvPC, the attack of Hamdi, Rojas, Thabet and Ghanem (ECCV 2020)."""
