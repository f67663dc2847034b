from contextlib import ExitStack

import pytest
from ollama_server import real_ollama  # noqa: F401


@pytest.fixture
def start():
    """Starts a strict server of this class, whose key is "right"."""
    with ExitStack() as stack:

        def start_(kind):
            server = stack.enter_context(kind())
            server.key = "right"
            return server

        yield start_
