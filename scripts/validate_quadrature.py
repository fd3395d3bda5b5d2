"""The worst error of any hard cluster against adaptive integration, for every rates model."""

import itertools
import sys
from pathlib import Path

import numpy as np

from stanprog.mixed.families import FAMILIES


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    from mixed.quadrature_cases import SETTINGS, errors

    for family in FAMILIES:
        cases = itertools.product([False, True], [False, True], SETTINGS)
        worst = np.max([np.abs(errors(family, *case)).max(axis=1) for case in cases], axis=0)
        print(f"{family}: Stan {worst[0]:.1e}, kernel {worst[1]:.1e}", flush=True)


if __name__ == "__main__":
    main()
