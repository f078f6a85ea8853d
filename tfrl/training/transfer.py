"""Starting a run from another run's weights."""

from dataclasses import dataclass
from typing import Any

import gin

from tfrl.agents.weights import named
from tfrl.errors import TfrlError, check_choice
from tfrl.networks.encoders import ImageEncoder, Trunk
from tfrl.networks.layers import Layer
from tfrl.training.saved_agent import SavedAgent


@gin.configurable
@dataclass(frozen=True)
class Transfer:
    """What a run takes from `Run.start_from`. Optimizers, counters and the replay always start afresh.

    Args:
        part: 'convolutions'; 'encoder', which adds the trunk's projection to features; or the whole 'agent'.
        frozen: The convolutions and any trunks that it took stay as they are. The heads always learn.
    """

    part: str = "encoder"
    frozen: bool = False

    def __post_init__(self) -> None:
        check_choice(self, ("convolutions", "encoder", "agent"), part=self.part)
        check_choice(self, (True, False), frozen=self.frozen)

    def prepare(self, agent: Any) -> None:
        """Before the agent's programs are traced, and again whenever the run resumes."""
        encoders = _layers(agent, ImageEncoder)
        if (self.frozen or self.part != "agent") and not any(encoder.weights for encoder in encoders):
            raise TfrlError("This agent has no image encoder. Set Transfer.part = 'agent', and do not freeze it.")
        if self.frozen:
            if getattr(agent, "objectives", None) or getattr(getattr(agent, "learning", None), "resets", None):
                raise TfrlError("Objectives and resets change the encoder, so they cannot go with Transfer.frozen.")
            for layer in [*encoders, *self._trunks(agent)]:
                layer.frozen = True

    def copy(self, root_dir: str, agent: Any) -> None:
        source = SavedAgent(root_dir)
        if self.part == "agent":
            source.copy_whole(agent)
            return
        for encoder in _layers(agent, ImageEncoder):
            source.copy("encoder", named(encoder))
        for trunk in self._trunks(agent):  # The critic's serves the actor too, since pre-training learns no other.
            source.copy("trunk", named(trunk), "Match the networks and images, or set Transfer.part = 'convolutions'.")

    def _trunks(self, agent: Any) -> list[Any]:
        return [] if self.part == "convolutions" else _layers(agent, Trunk)


def _layers(agent: Any, kind: type[Layer]) -> list[Any]:
    """The online ones, and their copies."""
    return [module for module in agent.submodules if isinstance(module, kind) and module.built]
