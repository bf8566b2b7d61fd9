from contextlib import ExitStack, closing

import pytest
from following import Followed


@pytest.fixture
def follow(tmp_path):
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(closing(Followed(tmp_path / "state", **given)))
