"""The other side of BorutaFru: a script that needs only boruta-fru and what that brings."""

import sys
from importlib.metadata import version
from importlib.util import find_spec


def main() -> None:
    import numpy as np
    import pyarrow as pa
    from boruta_fru import Boruta

    rounds, threads, seed = map(int, sys.argv[1:])
    y = np.fromfile("y")
    columns = np.fromfile("X").reshape(-1, len(y))
    X = pa.table({f"x{number}": column for number, column in enumerate(columns)})
    model = Boruta(max_runs=rounds, seed=seed, threads=threads)
    for command in map(str.strip, sys.stdin):
        if command == "fit":
            model.fit(X, pa.chunked_array([y]))
        elif command == "support":
            (model.final_decision() == "Confirmed").tofile("support")
        print(version("boruta-fru") if command == "version" else "support", flush=True)


if __name__ == "__main__":
    if find_spec("boruta_fru"):
        main()
    else:
        input()
        print()
