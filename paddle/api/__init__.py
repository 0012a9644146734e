"""Driving the engine from Python. The package `paddle` has the public names."""
