"""The cache of compiled kernels gives what the source says, or else nothing."""

import importlib.util
import sys
from pathlib import Path

import pytest
from numba.core import caching, config

from softcount.kernels import cache
from softcount.kernels.lanes import kernel


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Import a small kernel as a new process would, and give its result and whether it loaded."""
    monkeypatch.setattr(config, "CACHE_LOCATOR_CLASSES", "", raising=False)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    (tmp_path / "small.py").write_text("def shifted(x):\n    return x + STEP\n")

    def start(step=1, argument=10):
        spec = importlib.util.spec_from_file_location("small", tmp_path / "small.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        monkeypatch.setitem(sys.modules, "small", module)
        (tmp_path / "constants.py").write_text(f"STEP = {step}")
        module.STEP = step
        monkeypatch.setattr(cache, "KEY", cache.source_key(tmp_path))
        compiled = kernel(module.shifted)
        return compiled(argument), bool(compiled.stats.cache_hits)

    return start


def test_a_change_in_another_file_is_noticed(started, tmp_path):
    assert [started(), started()] == [(11, False), (11, True)]
    assert [started(step=2), started(step=2)] == [(12, False), (12, True)]
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
    assert started(step=2, argument=0.5) == (2.5, False)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:900] + b"?" + data[901:]])
def test_a_damaged_file_is_replaced(started, tmp_path, damage):
    started()
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [started(), started()] == [(11, False), (11, True)]


def refuse(*_):
    raise PermissionError


def test_a_read_only_cache_is_used(started, monkeypatch):
    started()
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert [started(), started(step=2)] == [(11, True), (12, False)]


def test_a_cache_that_cannot_be_written_is_passed_over(started, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert [started(), started()] == [(11, False), (11, False)]
