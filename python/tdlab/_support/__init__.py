"""Checks, inputs, sweeps and the machine."""
