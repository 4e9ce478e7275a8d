"""The variants of an ablation: what each changes, and how far its states agree with the paper's."""

from cotstates.analyses.sweeps.agreement import adjusted_rand_index
from cotstates.analyses.sweeps.design import Configuration, SeedSummary

VARIANT, PAPER, RESEEDED = "variant", "paper", "projection_seed"
IN_WORDS = {
    PAPER: "Yu et al.'s method",
    RESEEDED: "The same, with another seed",
    "random_weights": "Untrained model (control)",
    "token_count": "Count of tokens (control)",
    "log1p": "Log eigenvalues",
    "middle_layer": "A middle layer",
    "normalised": "Eigenvalues that sum to 1",
    "per_step": "No running sum",
    "projection_64": "Projection to 64",
    "projection_256": "Projection to 256",
    "uniform_start": "Rollouts start anywhere",
}
"""Those of `conf/variant/`, in the order of a table's rows."""
_IN_A_SENTENCE = {
    "log1p": "with log eigenvalues",
    "middle_layer": "with a middle layer",
    "normalised": "with eigenvalues that sum to 1",
    "per_step": "without the running sum over earlier steps",
    "projection_64": "with a projection to 64",
    "projection_256": "with a projection to 256",
    "uniform_start": "with rollouts that start anywhere",
}


def in_a_sentence(variant: str) -> str:
    return _IN_A_SENTENCE.get(variant, f"with the variant {variant}")


def agreement_between(one: Configuration, other: Configuration | None) -> SeedSummary:
    """The adjusted Rand index of their states, seed for seed."""
    scores = [
        adjusted_rand_index(a, b)
        for a in one.runs
        for b in (other.runs if other else ())
        if (a.seed, a.steps_digest) == (b.seed, b.steps_digest)
    ]
    return SeedSummary(scores, len(one.runs))
