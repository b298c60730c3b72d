"""The exponential function for lanes."""

from weald._kernels.toolkit.jit import part
from weald._kernels.toolkit.lanes import Lanes
from weald._kernels.toolkit.scalars import greater, lesser

LARGEST_EXPONENT = 30.0
_SQUARINGS = 8


@part
def exponential(values: Lanes) -> Lanes:
    """To six digits, or four in float32: a short series for a small part of the power, squared repeatedly."""
    small = lesser(greater(values, -LARGEST_EXPONENT), LARGEST_EXPONENT) * (1 / 2**_SQUARINGS)
    power = 1 + small * (1 + small * (1 / 2 + small * (1 / 6 + small * (1 / 24 + small * (1 / 120)))))
    power = power * power
    power = power * power
    power = power * power
    power = power * power
    power = power * power
    power = power * power
    power = power * power
    return power * power
