"""The other side of sessions.Pyfru: a script that needs only pyfru and what that brings."""

import sys
from importlib.metadata import version
from importlib.util import find_spec


def main() -> None:
    import numpy as np
    import pyarrow as pa
    import pyfru

    def features(name: str, rows: int) -> pa.Table:
        columns = np.fromfile(name).reshape(-1, rows).astype(np.float32)
        return pa.table({f"x{number}": column for number, column in enumerate(columns)})

    estimator, (trees, threads, seed, tries) = sys.argv[1], map(int, sys.argv[2:])
    y = pa.array(np.fromfile("y"))
    X, X_test = features("X", len(y)), features("X_test", len(np.fromfile("y_test")))
    if estimator.endswith("Classifier"):
        y = y.cast(pa.string()).dictionary_encode()
    model = getattr(pyfru, estimator)(
        trees, tries, calculate_importance=True, seed=seed, threads=threads
    )
    for command in map(str.strip, sys.stdin):
        if command == "fit":
            model.fit(X, pa.chunked_array([y]))
            model.importance()
        elif command == "predict":
            np.asarray(model.predict(X_test)).astype(np.float64).tofile("predictions")
        print(version("pyfru") if command == "version" else "predictions", flush=True)


if __name__ == "__main__":
    if find_spec("pyfru"):
        main()
    else:
        input()
        print()
