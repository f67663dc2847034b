"""The [budget] settings: what all unattended work together may spend in a day."""

from pydantic import NonNegativeFloat, NonNegativeInt

from .section import Section


class BudgetSettings(Section):
    tokens_per_day: NonNegativeInt = 3_000_000
    dollars_per_day: NonNegativeFloat = 10
    images_per_day: NonNegativeInt = 10
