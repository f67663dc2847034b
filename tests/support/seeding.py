"""Makes every property test draw the same examples in every run."""

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants


def fix_examples():
    settings.register_profile(
        "quick",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=60,
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )
    settings.load_profile("quick")
    # Besides the seed, Hypothesis draws on the literals of whichever of our modules are loaded,
    # and those depend on the tests that ran before in this process. It has no setting for that.
    providers._get_local_constants = Constants
