"""Which fast paths and instruction sets of the core a test really runs."""

from contextlib import contextmanager

import pytest

from gapforest import _core

ISAS = ["baseline", "avx2", "avx512"]


@contextmanager
def code_paths():
    """Yields a dict that, after the block, says of every named path whether the block took it."""
    taken = {}
    _core.take_code_paths()
    yield taken
    taken.update(_core.take_code_paths())


@contextmanager
def instruction_set(isa):
    """Runs the block on `isa`, and asserts that its kernels ran; or skips the test.

    Yields what `code_paths` does, which cannot be nested in this.
    """
    before = _core.instruction_set()
    _core.cap_instruction_set(isa)
    try:
        if _core.instruction_set() != isa:
            pytest.skip(f"this processor lacks {isa}")
        with code_paths() as taken:
            yield taken
        assert [name for name in ISAS if taken[f"isa.{name}"]] == [isa]
    finally:
        _core.cap_instruction_set(before)
