"""Learned weights for voters and classes, and calibrated probabilities."""
