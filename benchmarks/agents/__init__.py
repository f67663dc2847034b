"""Everthread beside Hermes Agent and OpenClaw, with the tests' model server and isolation."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
