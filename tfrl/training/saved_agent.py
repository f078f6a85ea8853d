"""Reading weights out of another run's newest checkpoint, which stays untouched."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from tfrl import files
from tfrl.agents.weights import Weights, leaves, parts
from tfrl.errors import TfrlError
from tfrl.training.checkpoints import saved_in
from tfrl.training.run_directory import RunDirectory

_OPTIONAL = ("objectives", "curiosity")  # An agent may learn with other ones than its source did.


class SavedAgent:
    def __init__(self, root_dir: str | os.PathLike[str]) -> None:
        directory = RunDirectory(root_dir)
        directory.record()
        self._root, saved = directory.root, saved_in(directory.checkpoints)
        if not saved:
            raise TfrlError(f"{self._root} has no checkpoint yet, so there are no weights to start from.")
        try:
            with files.plain_name(saved[-1]) as name:
                self._parts = _read(tf.train.load_checkpoint(f"{name}/variables"))
        except (OSError, ValueError, IndexError, RuntimeError, tf.errors.OpError) as error:
            raise TfrlError(f"{saved[-1]} cannot be read. Run that run's command again to repair it.") from error

    def copy_whole(self, agent: tf.Module) -> None:
        for name, weights in parts(agent).items():
            if name not in _OPTIONAL or self._mismatch(name, weights) is None:
                self.copy(name, weights)

    def copy(self, part: str, weights: Weights, advice: str = "Build both runs with the same networks.") -> None:
        """Assign the saved attribute `part` to `weights`, which must have the same layers."""
        if mismatch := self._mismatch(part, weights):
            raise TfrlError(f"The weights of {self._root} do not fit: {mismatch}. {advice}")
        for path, weight in weights.items():
            weight.assign(self._parts[part][path])

    def _mismatch(self, part: str, weights: Weights) -> str | None:
        saved = self._parts.get(part, {})
        for path in {**weights, **saved}:
            there, here = (f"is {list(x[path].shape)}" if path in x else "is missing" for x in (saved, weights))
            if there != here:
                return f"{part}{path} {there} there, and {here} here"
        return None


def _read(reader: Any) -> Mapping[str, Mapping[str, np.ndarray]]:
    # A variable's key names just one of the paths to it, so the graph has to be walked.
    nodes = TrackableObjectGraph.FromString(reader.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")).nodes

    def children(node: TrackableObjectGraph.TrackableObject) -> dict[str, TrackableObjectGraph.TrackableObject]:
        return {child.local_name: nodes[child.node_id] for child in node.children}

    return {
        part: {
            path: np.asarray(reader.get_tensor(leaf.attributes[0].checkpoint_key))
            for path, leaf in leaves(node, children, lambda each: bool(each.attributes)).items()
        }
        for part, node in children(children(nodes[0])["agent"]).items()
        if not part.endswith(("optimizer", "policy"))
    }
