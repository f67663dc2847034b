"""What a long conversation costs, in time, disk and money. Its model servers are the tests'."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
