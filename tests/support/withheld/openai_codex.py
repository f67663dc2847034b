"""Takes the place of the SDK in every test that is not isolated. See `isolation.py`."""

raise ModuleNotFoundError(__name__)
