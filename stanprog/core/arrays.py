"""Names for the array types used throughout."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Flags: TypeAlias = NDArray[Any]

# Standard errors from an estimate to its 95% limits.
Z = 1.959963984540054
