"""The real runtime and actors on a simulated machine, whose every step a seed decides."""
