"""Studies of Boltzmann machines: training, and the rate of SPD."""
