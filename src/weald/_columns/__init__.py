"""Frames, text, categories and dates to arrays; the schema that a model remembers."""
