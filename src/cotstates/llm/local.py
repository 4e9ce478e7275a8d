"""The backend for a local model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from cotstates.llm.backend import (
    Advance,
    Reply,
    Request,
    SteeringVector,
    WantedLayers,
)
from cotstates.llm.settings import LocalGeneration, Model
from cotstates.support.heartbeat import doing


@dataclass(frozen=True)
class LocalBackend:
    """Generates with a model on this machine. torch is imported only when it has to."""

    model: Model
    settings: LocalGeneration
    steering: SteeringVector | None = None

    @property
    def name(self) -> str:
        name = self.model.name
        return Path(name).name if Path(name).is_absolute() else name

    def key(self) -> Mapping[str, Any]:
        steering = self.steering and [
            self.steering.layer,
            sha256(self.steering.vector.tobytes()).hexdigest(),
        ]
        return {
            **({"steering": steering} if steering else {}),
            **self.model.identity(),
            "prefill": self.settings.prefill_for(self.model),
            "repetition_penalty": self.settings.penalty_for(self.model),
        }

    def generate(
        self, requests: Sequence[Request], advance: Advance, layers: WantedLayers = tuple
    ) -> Iterator[Mapping[int, Reply]]:
        from cotstates.llm.generate import generate
        from cotstates.llm.kernels import pack_weights
        from cotstates.llm.loading import load_network, load_tokenizer

        network = load_network(self.model)
        with doing("Laying out the weights"):
            pack_weights(network, writing=True)
        prefill = self.settings.prefill_for(self.model)
        return generate(
            tokenizer=load_tokenizer(self.model),
            network=network,
            requests=[replace(request, start=request.start or prefill) for request in requests],
            settings=self.settings,
            repetition_penalty=self.settings.penalty_for(self.model),
            chat=self.model.chat,
            batch_tokens=self.model.batch_tokens,
            layers=() if self.steering else layers(),  # only unsteered ones are cached
            steering=self.steering,
            advance=advance,
            announce=True,
        )
