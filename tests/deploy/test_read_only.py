from runpy import run_path

import numba

from floorcast.models.floor.kernels import compiled


def test_a_loop_is_compiled_where_numba_can_write_nowhere(tmp_path, monkeypatch):
    """A file stands in the place of each folder, since no permission would stop root."""
    (tmp_path / "loop.py").write_text("def double(number):\n    return 2 * number\n")
    (blocked := tmp_path / "__pycache__").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(blocked))
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    double = compiled(run_path(str(tmp_path / "loop.py"))["double"])
    assert double(21) == 42 and double.stats.cache_path is None
