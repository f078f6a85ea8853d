"""Write a config's XLA programs, and the variables that they share, to a folder."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import parts
from tfrl import runtime

_EVAL_ENVS = 20
_LARGEST_KEPT = 4096  # Values. Larger variables start as zeros, and the `initialize` program draws the weights.


def write(folder: Path, programs: dict[str, tuple[Any, list[Any]]], facts: dict[str, Any], kept: Any = ()) -> None:
    """`programs` gives each one's Python function and input specs. `kept` variables keep their values at any size."""
    import tensorflow as tf

    from tfrl import device

    folder.mkdir(parents=True, exist_ok=True)
    slots: dict[int, int] = {}
    state, values, described, whole = [], {}, {}, {id(variable.handle) for variable in kept}
    for name, (function, specs) in programs.items():
        program = device.program(function, specs)
        concrete = program.get_concrete_function()
        for captured in concrete.captured_inputs:
            if id(captured) not in slots:
                slots[id(captured)] = len(state)
                is_variable = captured.dtype == tf.resource
                spec = captured._handle_data.shape_and_type[0] if is_variable else captured
                shape, dtype = tf.TensorShape(spec.shape), tf.as_dtype(spec.dtype)
                if not is_variable or id(captured) in whole or shape.num_elements() <= _LARGEST_KEPT:
                    value = tf.raw_ops.ReadVariableOp(resource=captured, dtype=dtype) if is_variable else captured
                    values[str(len(state))] = value.numpy()
                state.append({"shape": shape.as_list(), "dtype": dtype.name})
        examples = [tf.zeros(spec.shape, spec.dtype) for spec in specs]
        (folder / f"{name}.hlo").write_bytes(program.experimental_get_compiler_ir(*examples)(stage="hlo_serialized"))
        described[name] = {"slots": [slots[id(c)] for c in concrete.captured_inputs], "results": len(concrete.outputs)}
    np.savez_compressed(folder / "state.npz", **values)
    (folder / "manifest.json").write_text(json.dumps({"programs": described, "state": state, **facts}))


def main() -> None:
    flags = parts.parser(__doc__)
    flags.add_argument("--out", type=Path, required=True)
    flags.add_argument("--seeds", default="1", help="a bundle for each, in OUT/SEED")
    flags.add_argument("--precision", default="bfloat16", help="what 'auto' gives on a recent GPU")
    options = flags.parse_args()
    runtime.prepare()
    from tfrl import device

    device.has_gpu = lambda: True  # Trace the programs that a GPU would get.
    for seed in options.seeds.split(","):
        bindings = [f"Run.seed = {seed}", *parts.precision(options.precision), "Replay.mirror = True"]
        with parts.build(options, bindings) as built:
            _export(built, options.out / seed)


def _export(built: Any, folder: Path) -> None:
    import tensorflow as tf

    agent = built.agent
    seen, eval_envs = agent.time_step_spec.observation, min(built.run.eval_episodes, _EVAL_ENVS)
    programs = {
        "initialize": (agent.draw_weights, []),
        "greedy": (agent.policy.act, [tf.TensorSpec([eval_envs, *seen.shape], seen.dtype)]),
    }
    settings = ("env", "seed", "env_steps", "eval_every", "eval_episodes", "interim_episodes")
    facts = {
        "run": {name: getattr(built.run, name) for name in settings},
        "environment": dataclasses.asdict(built.env.config),
        "eval_envs": eval_envs,
    }
    if built.run.dataset is not None:
        labels = built.dataset.labels
        programs["update"] = built.update_program.python_function, []
        if hasattr(agent, "set_task"):
            specs = [tf.TensorSpec(labels.observation.shape), tf.TensorSpec([len(labels.observation)])]
            programs["prompt"] = agent.set_task, specs
        write(folder, programs, facts, built.dataset.variables)
        labels.save(folder / "labels.npz")
        return
    learner, row = built.learner, built.collector.row
    programs |= {
        "insert": (built.replay.insert_program.python_function, [tf.TensorSpec([1, row.itemsize], tf.uint8)]),
        "act": (learner.explorer.choose, learner.explorer.signature),
        "update": (learner.update_program.python_function, []),
    }
    write(folder, programs, facts | {"schedule": dataclasses.asdict(built.schedule), "row": row.descr})


if __name__ == "__main__":
    main()
