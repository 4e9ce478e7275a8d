"""Everything that the command line configures, typed and validated.

conf/config.yaml has the defaults.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal

from cotstates.analyses import registry
from cotstates.analyses.metrics import is_declared
from cotstates.analyses.registry import declared_metrics
from cotstates.embedding.base import Embedding
from cotstates.embedding.token_count import TokenCount
from cotstates.errors import CotstatesError, require
from cotstates.llm.checkpoints import last_part
from cotstates.llm.judge import Judge
from cotstates.llm.reasoning_models import check_sampling
from cotstates.llm.settings import Generation
from cotstates.presets import compose, instantiate, target_class, typed
from cotstates.result.method import Method, parse_part
from cotstates.result.provenance import part_name
from cotstates.result.record import Result
from cotstates.store.run_format import read_run
from cotstates.traces.loading.settings import DatasetSettings


@dataclass(frozen=True, kw_only=True)
class Tracking:
    """Where a run is logged, and whether as it runs (`live`) or by `cotstates log`."""

    uri: str | None
    experiment: str
    mode: Literal["live", "deferred"]
    extra_fields: bool = False
    """Send the fields that were not read to a store on another machine too."""

    def __post_init__(self) -> None:
        require(self.experiment.strip(), "tracking.experiment is empty")


@dataclass(frozen=True, kw_only=True)
class ShardOptions:
    """Which of `count` parts of the data a job takes."""

    index: int | None
    """Fill the cache with this shard's rows, and analyse nothing."""
    count: int

    def __post_init__(self) -> None:
        require(self.count >= 1, f"shard.count must be 1 or more, not {self.count}")
        require(
            self.index is None or 0 <= self.index < self.count,
            f"shard.index={self.index} is not from 0 to {self.count - 1}; set shard.count",
        )


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings that leave the result as it is."""

    figures: bool
    pdf: bool
    objective: str
    cache_dir: str | None
    cache_only: bool
    shard: ShardOptions
    tracking: Tracking
    read_ahead: Literal["auto", "all", "none"] = "auto"
    keep_vectors: bool = False
    tsne: bool | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        metrics = declared_metrics()
        if not is_declared(self.objective, metrics):
            near = " or ".join(get_close_matches(self.objective, metrics, n=2))
            hint = f"Did you mean {near}?" if near else "docs/outputs.md lists the metrics."
            raise CotstatesError(f"objective={self.objective} is no metric. {hint}")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All the settings of one job."""

    dataset: DatasetSettings
    generation: Generation
    method: Method
    options: Options
    earlier: Result | None = None
    """The run whose method and states an intervention takes, if it names one."""
    judge: Judge | None = None
    """None unless the labeller or the grader needs one."""

    @property
    def label(self) -> str:
        """What the data is called in names and tables: the benchmark, or the user's files."""
        is_users_own = self.dataset.holds_traces or self.dataset.name == "questions"
        stems = self.dataset.short_names if is_users_own else []
        if len(stems) > 3:
            stems[2:] = [f"{len(stems) - 2} more"]
        return " + ".join(stems) or self.dataset.name


def parse(config: Mapping[str, Any]) -> Settings:
    """Validate a composed config, given as plain values."""
    rest = dict(config)
    dataset = typed(DatasetSettings, rest.pop("dataset"), "dataset")
    generation = instantiate(Generation, rest.pop("generation"), "generation")
    method = Method(
        model=parse_part("model", rest.pop("model")),
        segmentation=parse_part("segmentation", rest.pop("segmentation")),
        embedding=_embedding(rest.pop("embedding"), is_variant=bool(rest.pop("variant", None))),
        clustering=parse_part("clustering", rest.pop("clustering")),
        simulation=parse_part("simulation", rest.pop("simulation")),
        seed=typed(int, rest.pop("seed"), "seed"),
        describe_by=rest.pop("describe_by", None),
        risk=typed(bool, rest.pop("risk", False), "risk"),
        intervention=parse_part("intervention", rest.pop("intervention", None)),
    )
    check_sampling(generation, method.model)
    node = rest.pop("judge", {})
    judge = typed(Judge, node, "judge") if method.needs_judge(dataset.grader) else None
    options = typed(Options, rest, "")
    return Settings(
        dataset=dataset, generation=generation, method=method, options=options, judge=judge
    )


def parse_tracking(config: Mapping[str, Any]) -> Tracking:
    """The `tracking` keys alone, so that a job with invalid settings can still be logged."""
    return typed(Tracking, config["tracking"], "tracking")


def parse_embeddings(configs: Sequence[Mapping[str, Any]]) -> list[Embedding]:
    """The valid built-in embeddings among them. Nothing of another job may fail this one."""
    found = []
    for config in configs:
        if str(config.get("_target_")).startswith("cotstates."):
            with suppress(CotstatesError):
                found.append(_embedding(config, is_variant=True))
    return found


def compose_dataset(overrides: Sequence[str], files: Sequence[str]) -> DatasetSettings:
    """The `dataset` config alone, for a subcommand that reads traces."""
    config = compose(*overrides)
    return typed(DatasetSettings, config["dataset"] | {"path": list(files)}, "dataset")


def with_earlier_run(
    settings: Settings, folder: str, values: dict[str, Any], choices: dict[str, Any]
) -> Settings:
    """The settings of a job that takes its method from the run in `folder`.

    Also corrects the config's `values` and `choices`, so that what is logged is what ran.
    """
    earlier, method, asked = read_run(folder), settings.method, settings.method.stored()
    for analyser in registry.requested(asked):
        method = analyser.inherit_method(
            method, earlier, settings.generation, has_questions=not settings.dataset.holds_traces
        )
    stored = method.stored()
    values["model"] |= stored["model"]
    values["intervention"] |= {
        key: value
        for key, value in stored["intervention"].items()
        if value != asked["intervention"][key]
    }
    for part in ("segmentation", "embedding", "clustering"):
        values[part] = {key: value for key, value in stored[part].items() if key != "kind"}
    choices.update(
        model=last_part(method.model.name),
        segmentation=method.segmentation.rule,
        embedding=part_name(stored["embedding"]),
        clustering=stored["clustering"]["kind"],
    )
    return replace(settings, method=method, earlier=earlier)


def _embedding(node: Mapping[str, Any], *, is_variant: bool) -> Embedding:
    if is_variant and target_class(Embedding, node, "embedding") is TokenCount:
        node = {"_target_": node["_target_"]}  # the keys of the embedding that it replaced
    return instantiate(Embedding, node, "embedding")
