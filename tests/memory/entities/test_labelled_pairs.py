import runpy

from helpers import ROOT


def test_merging_meets_its_targets_on_the_held_out_pairs(memory):
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "entities" / "merging.py"))
    outcomes = benchmark["evaluate"](memory, "held_out")
    right = sum(each.merged and each.pair.same for each in outcomes)
    assert right / sum(each.merged for each in outcomes) >= 0.98
    assert right / sum(each.pair.same for each in outcomes) >= 0.85
