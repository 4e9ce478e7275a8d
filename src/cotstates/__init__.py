"""Latent states and a Markov chain for a language model's chain of thought.

Names are imported on first use, so that `import cotstates` is cheap.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cotstates.analysis import Analysis as Analysis
    from cotstates.api import analyse as analyse
    from cotstates.chain import Chain as Chain
    from cotstates.chain import Simulation as Simulation
    from cotstates.chain import fit_chain as fit_chain
    from cotstates.embedding.arrays import spectral_vectors as spectral_vectors
    from cotstates.embedding.custom import CustomEmbedding as CustomEmbedding
    from cotstates.embedding.pooled import Pooled as Pooled
    from cotstates.embedding.spectral import Spectral as Spectral
    from cotstates.embedding.spectral import SpectralStep as SpectralStep
    from cotstates.embedding.token_count import TokenCount as TokenCount
    from cotstates.errors import CotstatesError as CotstatesError
    from cotstates.llm.settings import Model as Model
    from cotstates.run_folder import load_run as load_run
    from cotstates.states.clustering import Clustering as Clustering
    from cotstates.states.clustering import GaussianMixture as GaussianMixture
    from cotstates.states.clustering import KMeans as KMeans
    from cotstates.states.clustering import Labels as Labels
    from cotstates.states.clustering import Probe as Probe
    from cotstates.traces.records import Trace as Trace
    from cotstates.traces.segmentation import Segmentation as Segmentation

_EXPORTS = {
    "analysis": ["Analysis"],
    "api": ["analyse"],
    "chain": ["Chain", "Simulation", "fit_chain"],
    "embedding.arrays": ["spectral_vectors"],
    "embedding.custom": ["CustomEmbedding"],
    "embedding.pooled": ["Pooled"],
    "embedding.spectral": ["Spectral", "SpectralStep"],
    "embedding.token_count": ["TokenCount"],
    "errors": ["CotstatesError"],
    "llm.settings": ["Model"],
    "run_folder": ["load_run"],
    "states.clustering": ["Clustering", "GaussianMixture", "KMeans", "Labels", "Probe"],
    "traces.records": ["Trace"],
    "traces.segmentation": ["Segmentation"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULE_OF)

if not TYPE_CHECKING:  # a type checker would take it to mean that every name exists

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'cotstates' has no attribute {name!r}")
        return getattr(import_module(f"cotstates.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
