"""An agent's weights by name, without its optimizers, counters and random state."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from tf_agents.policies.tf_policy import TFPolicy

from tfrl.agents.adam import Adam
from tfrl.rng import RngStream

Weights = dict[str, tf.Variable]


def parts(agent: tf.Module) -> dict[str, Weights]:
    """The weights of each attribute that has any, such as `encoder`. A target may be the online network itself."""
    found = {
        name: named(child)
        for name, child in tf.train.TrackableView.children(agent).items()
        if not isinstance(child, Adam | RngStream | TFPolicy)
    }
    return {name: weights for name, weights in found.items() if any(w.dtype.is_floating for w in weights.values())}


def learned(agent: tf.Module) -> list[tf.Variable]:
    """Every real-valued weight, once."""
    return list({w.ref(): w for part in parts(agent).values() for w in part.values() if w.dtype.is_floating}.values())


def named(module: Any) -> Weights:
    """By paths such as '/towers/0/1/kernel', which are those of a checkpoint's graph."""
    return leaves(module, tf.train.TrackableView.children, lambda node: isinstance(node, tf.Variable))


def leaves(node: Any, children: Callable[[Any], Mapping[str, Any]], is_leaf: Callable[[Any], bool]) -> dict[str, Any]:
    if is_leaf(node):
        return {"": node}
    return {
        f"/{name}{path}": leaf
        for name, child in children(node).items()
        for path, leaf in leaves(child, children, is_leaf).items()
    }


def forget_optimizers(agent: tf.Module) -> None:
    for module in vars(agent).values():
        if isinstance(module, Adam):
            module.forget()
