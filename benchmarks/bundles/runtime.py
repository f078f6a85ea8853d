"""Run an exported bundle on jaxlib's XLA runtime (jax 0.11.2)."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxlib import _jax, xla_client

jax.config.update("jax_enable_x64", True)  # Counters are int64.

_WRITTEN_VARIABLE = re.compile(r"\{(\d*)\}: \((\d+), \{\}")  # In the HLO header: {output}: (parameter, {}


class Bundle:
    """The programs, with their variables kept on the first device."""

    def __init__(self, folder: str | Path, names: Sequence[str] | None = None) -> None:
        self._folder, self._device = Path(folder), jax.devices()[0]
        self.manifest = json.loads((self._folder / "manifest.json").read_text())
        values = np.load(self._folder / "state.npz")
        self._state = [
            jnp.array(values[str(slot)]) if str(slot) in values else jnp.zeros(spec["shape"], spec["dtype"])
            for slot, spec in enumerate(self.manifest["state"])
        ]
        names = [name for name in self.manifest["programs"] if names is None or name in names]
        with ThreadPoolExecutor() as pool:
            self._programs = dict(zip(names, pool.map(self._compile, names), strict=True))

    def call(self, name: str, *arguments: np.ndarray) -> list[jax.Array]:
        executable, writes = self._programs[name]
        program = self.manifest["programs"][name]
        inputs = [jax.device_put(argument, self._device) for argument in arguments]
        outputs = executable.execute([*inputs, *(self._state[slot] for slot in program["slots"])])
        for output, parameter in writes:
            self._state[program["slots"][parameter - len(arguments)]] = outputs[output]
        return outputs[: program["results"]]

    def _compile(self, name: str) -> tuple[Any, list[tuple[int, int]]]:
        computation = xla_client.XlaComputation((self._folder / f"{name}.hlo").read_bytes())
        header = computation.as_hlo_text().partition("\n")[0]
        # TensorFlow copies a value that it writes to two variables. StableHLO has no copy, and needs none.
        module = _jax.mlir.xla_computation_to_mlir_module(computation).replace("mhlo.copy", "stablehlo.convert")
        executable = self._device.client.compile_and_load(module, [self._device], xla_client.CompileOptions())
        return executable, [
            (int(output or 0), int(parameter)) for output, parameter in _WRITTEN_VARIABLE.findall(header)
        ]
