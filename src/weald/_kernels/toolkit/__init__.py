"""The small language that kernels are written in: decorators, spans and lanes."""
