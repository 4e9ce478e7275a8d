"""The order of the stages: traces -> steps -> vectors -> states -> analyses."""

from dataclasses import replace

from cotstates.analyses import registry
from cotstates.analyses.evidence import Evidence
from cotstates.analyses.inputs import Job
from cotstates.arrays import Arrays, Floats
from cotstates.cache.batch_labelling import Sampler, label_in_batches
from cotstates.cache.features import FeatureSpec
from cotstates.cache.judged_answers import grade_traces
from cotstates.cache.pretraining import load_pretrained
from cotstates.cache.resolve import pin
from cotstates.cache.responses import traces_of
from cotstates.cache.steps import Steps, read_steps
from cotstates.pipeline.analysing import analyse_states, before_the_states, with_evidence
from cotstates.pipeline.tsne import tsne_layout, tsne_rows
from cotstates.result import provenance
from cotstates.result.findings import raised_by
from cotstates.result.record import Result
from cotstates.states.base import FittedStates
from cotstates.states.labelling import Labelled, Numbering, Pretrained
from cotstates.support.mappings import prefixed, unprefixed
from cotstates.traces.corpus import with_models_as_groups
from cotstates.traces.grading.grade import grading_warnings
from cotstates.traces.loading.trace_format import with_trace_ids
from cotstates.traces.records import Trace


def run_pipeline(job: Job) -> Result:
    """The one path from data to a result, for the command and the Python API."""
    job = prepared(job)
    method, workspace, requested = (
        job.method,
        job.workspace,
        registry.requested(job.method.stored()),
    )

    given, from_writing = written_traces(job)
    token_limit = workspace.generation.get("max_new_tokens")  # an analysis may set that, later
    with workspace.timed("grading"):
        graded = grade_traces(with_trace_ids(given), job.grader, job.judge, workspace)
        doubts = grading_warnings(given, graded, job.grader)
        traces = with_models_as_groups(graded)
    for analyser in requested:
        analyser.check(job, traces)

    with workspace.timed("teaching"):
        pretrained = fit_of(job.earlier) if job.earlier else load_pretrained(method, workspace)
    steps, basis, vectors, labelled = _read(job, traces, pretrained)
    corpus = steps.corpus

    cautions = provenance.cautions(corpus, traces, method, token_limit)
    context = analyse_states(
        before_the_states(
            name=provenance.run_name(job.label, method),
            traces=traces,
            metrics=steps.metrics,
            warnings=raised_by("loading", job.dataset.notes)
            + raised_by("writing", [*cautions, *workspace.warnings])
            + raised_by("grading", doubts)
            + raised_by("reading", steps.warnings),
            settings=provenance.settings(
                traces, method, {"name": job.dataset_name, "label": job.label}, job.judge
            ),
            fitted=prefixed("embedding", basis),
            embeddings=vectors if job.keep_vectors or not labelled else None,
        ),
        corpus,
        labeller=method.clustering,
        simulation=method.simulation,
        seed=method.seed,
        pretrained=pretrained,
        labelled=labelled,
        ask_judge=job.judge_of(corpus),
        timed=workspace.timed,
    )
    run = context.run
    # Roles come from a labeller, so a picture of the vectors says little about them.
    wants_tsne = not method.clustering.has_fixed_numbers if job.tsne is None else job.tsne
    with workspace.timed("tsne"):
        rows = tsne_rows(corpus.n_steps)
        some = context.sample.at(rows) if context.sample else vectors[rows]
        if wants_tsne and (layout := tsne_layout(rows, some, workspace)) is not None:
            run = replace(run, tables={**run.tables, "tsne": layout})
    for analyser in requested:
        with workspace.timed(analyser.stage or analyser.name):
            evidence = from_writing.get(analyser.name, Evidence())
            evidence |= analyser.analyse_with_model(replace(context, run=run), job)
        run = with_evidence(run, evidence | Evidence(warnings=workspace.warnings), analyser.name)

    sampling = {"generation": workspace.generation} if workspace.generation else {}
    run = replace(run, settings={**run.settings, **sampling})
    return replace(
        run, summary=registry.summarise(run), metrics={**run.metrics, **workspace.seconds}
    )


def prepared(job: Job) -> Job:
    """The job with its model pinned, and with all that one pass of the model is to serve."""
    method, workspace = job.method, job.workspace
    for analyser in registry.requested(method.stored()):
        workspace.upcoming = [*workspace.upcoming, *analyser.embeddings(method.embedding)]
    return replace(job, method=replace(method, model=pin(method.model, workspace)))


def written_traces(job: Job, *, is_shard: bool = False) -> tuple[list[Trace], dict[str, Evidence]]:
    """The job's traces, given or written now. Also the evidence of an analysis that wrote them."""
    method, requested = job.method, registry.requested(job.method.stored())
    if job.dataset.questions:
        for analyser in requested:
            analyser.check(job, [])
    for analyser in requested:
        if written := analyser.write_traces(job, is_shard=is_shard):
            traces, evidence = written
            return traces, {analyser.name: evidence}
    spec = FeatureSpec(method.segmentation, method.embedding)
    model, generation, workspace = method.model, job.generation, job.workspace
    return traces_of(job.dataset, model, generation, workspace, spec, is_shard=is_shard), {}


def _read(
    job: Job, traces: list[Trace], pretrained: Pretrained | None
) -> tuple[Steps, Arrays, Floats, Labelled | None]:
    """The steps, the embedding's fit and the vectors. Pretrained roles are given at once."""
    method, embedding, workspace = job.method, job.method.embedding, job.workspace
    reader = method.model, method.segmentation, embedding, workspace
    if pretrained and pretrained.states.has_fixed_numbers:
        steps = read_steps(traces, *reader, in_batches=True)
        n_steps, requested = steps.corpus.n_steps, registry.requested(method.stored())
        labelled = label_in_batches(
            steps,
            embedding,
            pretrained,
            workspace,
            keep_vectors=job.keep_vectors or any(a.reads_vectors(embedding) for a in requested),
            sampler=Sampler(n_steps, method.seed, also=tsne_rows(n_steps)),
        )
        return steps, pretrained.basis, labelled.vectors, labelled
    steps = read_steps(traces, *reader)
    with workspace.timed("embedding"):
        basis = pretrained.basis if pretrained else embedding.fit(steps.features, steps.corpus)
        return steps, basis, embedding.vectors(steps.features, steps.corpus, basis), None


def fit_of(run: Result) -> Pretrained:
    """A stored run's embedding and labeller, with its states' numbers and names."""
    arrays, table = unprefixed("states", run.fitted), run.states
    return Pretrained(
        unprefixed("embedding", run.fitted),
        FittedStates.restore(arrays),
        Numbering(arrays["state_of_cluster"], list(table["name"]), list(table["description"])),
    )
