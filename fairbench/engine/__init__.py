"""Devices, random streams, stacked models, the training loop and model files."""
