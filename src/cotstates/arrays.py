"""Short names for the array types that pass between stages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]
"""What a stage fitted, by name: numbers and strings only, so it is stored with no pickle."""
