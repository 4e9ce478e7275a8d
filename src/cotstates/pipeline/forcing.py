"""`intervention=answer`: get the model's answer at each place."""

import re
from dataclasses import replace

import numpy as np

from cotstates.embedding.token_count import TokenCount
from cotstates.interventions.points import Points
from cotstates.interventions.settings import Answer
from cotstates.interventions.settling import Forced
from cotstates.llm.settings import Generation, Model
from cotstates.llm.writer import Resume
from cotstates.pipeline.reading_plan import View
from cotstates.pipeline.readings import measure_steps
from cotstates.pipeline.resuming import resume_all
from cotstates.pipeline.workspace import Workspace
from cotstates.pipeline.writing import Writing, text_of
from cotstates.traces.grading.graders import judge
from cotstates.traces.records import Trace
from cotstates.traces.segmentation.split import Segmentation
from cotstates.traces.thinking import closing_at

_TO_THE_END_OF_A_LINE = re.compile(r"\W*[^\n]*")


def force_answers(
    points: Points,
    answer: Answer,
    model: Model,
    generation: Generation,
    workspace: Workspace,
    grader: str,
) -> Forced:
    places = [
        Resume(trace, end, closing_at(trace.response, end) + answer.cue)
        for trace, end in zip(points.traces, points.offsets, strict=True)
    ]
    writing = Writing(model, generation.greedy(answer.max_new_tokens), workspace, "forced answers")
    rows = resume_all(writing, places, [answer.max_new_tokens] * len(places))
    texts = list(map(text_of, rows))
    # After its first line a model often starts to reason again, in numbers that are no answer.
    lines = [_TO_THE_END_OF_A_LINE.findall(text)[0] for text in texts]
    verdicts = [
        judge(replace(place.trace, response=(answer.cue + line).strip()), grader)
        for place, line in zip(places, lines, strict=True)
    ]
    said = [
        Trace(question="", steps=(place.cue + line,))
        for place, line in zip(places, lines, strict=True)
    ]
    view = View(Segmentation(), TokenCount())
    sizes = measure_steps(said, list(map(view.segmentation.split, said)), model, view, workspace)
    return Forced(
        points=points,
        texts=texts,
        answers=[verdict.answer for verdict in verdicts],
        is_right=np.array([bool(verdict.correct) for verdict in verdicts]),
        n_tokens=np.array([each.sum() for each in sizes.step_sizes]),
        is_cut=np.array([row["truncated"][0] for row in rows]) & np.equal(lines, texts),
    )
