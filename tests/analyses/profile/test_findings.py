import numpy as np
import pytest

from cotstates.analyses.profile.findings import profile_findings
from cotstates.states.clustering import Labels
from tests.analyses.synthetic import analysed, blobs, corpus_of

PLAN, COMPUTE, VERIFY = range(3)
ROLES = ["plan", "compute", "verify"]
CAREFUL = "careful {0}"  # braces in a user's text are not a template's


@pytest.fixture(scope="module")
def run():
    """Forty traces of ten equal steps. One group verifies in about three more of them."""
    paths = []
    for i in range(40):
        n_checks = 1 + i % 2 + 3 * (i >= 20)
        paths.append([PLAN] + [COMPUTE] * (9 - n_checks) + [VERIFY] * n_checks)
    states = np.concatenate(paths)
    corpus = corpus_of(
        [10] * 40,
        n_tokens=np.full(len(states), 10),
        labels=[ROLES[state] for state in states],
        group=["hasty"] * 20 + [CAREFUL] * 20,
    )
    return analysed(corpus, blobs(np.random.default_rng(0), states), Labels())


def test_the_largest_shares_carry_their_states_and_estimates(run):
    shares = profile_findings(run)[0]
    assert shares.states == [COMPUTE, VERIFY, PLAN]
    assert [each.value for each in shares.estimates] == pytest.approx([0.6, 0.3, 0.1])
    assert {each.n_questions for each in shares.estimates} == {40}
    assert "give 60% to `compute` (" in shares.sentence(ROLES)
    assert "give 60% to `sums` (" in shares.sentence(["plan", "sums", "verify"])


def test_a_difference_between_groups_is_in_points(run):
    (found,) = (
        each for each in profile_findings(run) if each.states == [VERIFY] and each.estimates
    )
    (points,) = found.estimates
    assert points.low < 30 < points.high
    assert found.sentence(ROLES).startswith(
        f"`verify` steps take a larger share of the tokens in group `{CAREFUL}` than in `hasty`: "
        "45% against 15% (gap 30 points, "
    )
