"""Libraries that run in another interpreter, which answers each command with one line."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy.sparse import issparse

from bench.fit.datasets import categorical_columns
from bench.harness.data import Array, Unavailable
from bench.harness.peers import Peer, Task


class Session(Peer):
    """The interpreter already holds the data when it is asked to fit, so only that is timed.

    It reads each array of the data from its working directory, as float64 by columns.
    """

    def __init__(
        self, task: Task, interpreter: str, script: str | Path, arguments: list[object]
    ) -> None:
        super().__init__(task)
        if not (program := shutil.which(interpreter)):
            raise Unavailable(f"{interpreter} is not installed")
        for name, values in vars(self.data).items():
            if issparse(values):
                cells = values.tocoo()
                triples = np.concatenate([*cells.coords, cells.data], dtype=np.float64)
                triples.tofile(task.scratch / f"{name}.cells")
            elif values is not None:
                values.T.astype(np.float64, order="C").tofile(task.scratch / name)
        self.session = subprocess.Popen(
            [os.path.abspath(program), Path(__file__).parent / script, *map(str, arguments)],
            cwd=task.scratch,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self.session.pid
        self.version = self.ask("version")
        if not self.version:
            raise Unavailable(f"is not installed for {interpreter}")

    def ask(self, command: str) -> str:
        assert self.session.stdin
        assert self.session.stdout
        print(command, file=self.session.stdin, flush=True)
        if not (reply := self.session.stdout.readline()):
            raise RuntimeError(f"The session stopped during {command}")
        return reply.strip()

    def fit(self) -> None:
        self.ask("fit")

    def predict(self) -> Array:
        return np.fromfile(self.task.scratch / self.ask("predict"))


class Ranger(Session):
    lacks: ClassVar = {"entropy"}
    caveat = "gives each tree one vote, and orders levels once by their mean response"

    def __init__(self, task: Task) -> None:
        arguments: list[object] = [task.dataset.estimator, task.trees, task.threads, task.seed + 1]
        arguments += [task.settings["max_features"], task.settings["max_depth"]]
        arguments += [task.min_draws_split, task.data.X.shape[1]]
        arguments += categorical_columns(task.dataset)
        super().__init__(task, "Rscript", "ranger.R", arguments)

    def leaves(self) -> int:
        return int(self.ask("leaves"))


class Pyfru(Session):
    """It needs Python 3.12 or later; PYFRU_PYTHON may name another interpreter than this one."""

    lacks: ClassVar = {"sparse input", "NaN", "weights", "entropy", "extra trees"}
    caveat = "computes permutation importances as it fits, and has no limits on a tree's size"

    def __init__(self, task: Task) -> None:
        arguments: list[object] = [task.dataset.estimator, task.trees, task.threads, task.seed]
        arguments.append(task.settings["max_features"])
        interpreter = os.environ.get("PYFRU_PYTHON", sys.executable)
        super().__init__(task, interpreter, "pyfru_session.py", arguments)

    def leaves(self) -> int:
        raise Unavailable("shows no trees")
