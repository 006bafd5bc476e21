"""Running an experiment in the compiled core."""
