import pytest


@pytest.fixture
def bring(memory):
    """Imports, without waiting for vectors, and gives the first report."""
    return lambda *paths, **options: memory.import_files(paths, wait=False, **options)[0]


@pytest.fixture
def stored(memory):
    """Each thread's messages, as their speakers, origins and texts."""
    return lambda: {
        thread.name: [
            (x.speaker, x.origin, x.text) for x in memory.threads.history(thread.name, 999)
        ]
        for thread in memory.threads.all()
    }
