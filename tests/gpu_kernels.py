"""What would fail on a GPU, found without one: TensorFlow's wheel registers the GPU's kernels on any machine."""

import functools

import tensorflow as tf
from tensorflow.python.framework import kernels


@functools.cache
def _registered(operation, device_type):
    return [k for k in kernels.get_registered_kernels_for_op(operation).kernel if k.device_type in device_type]


def has_kernel(operation, types, device_type=("GPU", "DEFAULT")):
    """`types` gives the operation's type attributes, as TensorFlow's numbers."""
    return any(
        all(set(types.get(c.name, ())) <= set(c.allowed_values.list.type) for c in kernel.constraint)
        for kernel in _registered(operation, device_type)
    )


def lacking(concrete, compiled):
    """XLA needs a kernel for every operation. Outside it, only those on a variable cannot move to the CPU."""
    graph = concrete.graph.as_graph_def()
    functions = {function.signature.name for function in graph.library.function}
    found = set()
    for node in [*graph.node, *(node for function in graph.library.function for node in function.node_def)]:
        if node.op in functions or node.op == "Placeholder":
            continue
        types = {name: [value.type] if value.type else list(value.list.type) for name, value in node.attr.items()}
        if compiled:
            fits = has_kernel(node.op, types, ("XLA_GPU_JIT",))
        else:
            fits = (not node.op.startswith("Resource") and "Variable" not in node.op) or has_kernel(node.op, types)
        if not fits:
            found.add((node.op, *(tf.as_dtype(each).name for value in types.values() for each in value)))
    for variable in concrete.variables:
        for operation in ("VarHandleOp", "AssignVariableOp", "ReadVariableOp"):
            if not has_kernel(
                operation,
                {"dtype": [variable.dtype.as_datatype_enum]},
                ("GPU",) if "Assign" in operation else ("GPU", "DEFAULT"),
            ):
                found.add((operation, variable.dtype.name))
    return found
