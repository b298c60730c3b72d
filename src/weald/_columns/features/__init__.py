"""Features that a model makes by itself, from dates, text, categories and pairs of numbers."""
