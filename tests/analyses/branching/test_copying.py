"""Whether a step states the final answer."""

import pytest

from cotstates.analyses.branching.copying import states_answer


@pytest.mark.parametrize(
    ("step", "answer", "is_stated"),
    [
        ("2. **Left:** $84 - 59 = 25$ rolls.", "25", True),
        ("2. **Left:** $84 - 59 = 25$ rolls.", "2", False),
        ("**Step 2:** add 125 and 2.5", "2", False),
        ("That makes 1,081 in all.", "1081", True),
        ("So it is option B.", "B", True),
        ("A train leaves at noon.", "A", False),
        ("We sail to danwick.", "Danwick", True),
        ("We sail to Danwickshire.", "Danwick", False),
        ("Anything at all.", None, False),
    ],
)
def test_the_answer_must_stand_whole_in_the_step(step, answer, is_stated):
    assert states_answer(step, answer) == is_stated
