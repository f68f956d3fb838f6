"""The kinds of experiment. Only this layer knows what CD, an epoch or a schedule is."""
