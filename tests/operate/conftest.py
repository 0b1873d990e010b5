from contextlib import ExitStack

import pytest

from tests.support.fake_stack import FakeStack


@pytest.fixture
def stack_factory(tmp_path, monkeypatch):
    with ExitStack() as servers:
        yield lambda specs=None, **settings: FakeStack(tmp_path, monkeypatch, servers, specs, **settings)
