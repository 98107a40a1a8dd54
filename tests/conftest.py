import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dataset():
    """Loads a real data set by name, or skips the test."""

    def load(name):
        path = Path(os.environ.get("GAPFOREST_DATA", "")) / f"{name}.npz"
        if "GAPFOREST_DATA" not in os.environ or not path.exists():
            pytest.skip(f"GAPFOREST_DATA does not name a directory with {name}.npz")
        with np.load(path) as archive:
            return dict(archive)

    return load


@pytest.fixture(scope="session")
def run_python():
    """Runs a script in a new interpreter, and returns what it printed."""

    def run(script, **environment):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
