"""A deployed model's audit, decisions and repair equal its library's own answers, or fairbench asks what it must."""

import pytest
from deployment_checks import check
from deployments import ESTIMATORS, draw
from threadpoolctl import threadpool_limits

# Picked from the first thousand so that few draws cover many kinds. A change to `draw` changes what each one means.
SEEDS = [
    0, 2, 4, 6, 9, 12, 16, 23, 26, 27, 42, 73, 95, 101, 105, 108, 119, 126, 156, 187, 191, 229, 230, 232, 266,
    334, 367, 372, 432, 433, 452, 473, 489, 501, 520, 531, 702, 737, 904, 946,
]  # fmt: skip


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drawn_deployment_is_read_as_its_library_reads_it(seed, tmp_path):
    with threadpool_limits(1):
        result = check(seed, tmp_path)
    assert not result.failed, result.describe()


def test_the_seeds_cover_every_kind():
    chosen, possible = [draw(seed) for seed in SEEDS], [draw(seed) for seed in range(2000)]
    kinds = ["estimator", "objective", "booster", "feed", "no_lists", "handover", "form", "holds"]
    kinds += ["pruned", "early_stopping", "parallel_trees", "sentinel", "zero_as_missing", "drop_first"]
    for library in ESTIMATORS:
        for kind in kinds:
            covered = {getattr(drawn, kind) for drawn in chosen if drawn.library == library}
            assert covered == {getattr(drawn, kind) for drawn in possible if drawn.library == library}, (library, kind)
