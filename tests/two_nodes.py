"""Run a sweep on a Ray cluster of two nodes, and kill one of its workers once its run has saved."""

import json
import sys
import threading
import time
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster
from toys import TINY

import tfrl


def kill_a_worker(root, nodes):
    def trainers():
        return [p for p in psutil.Process().children(recursive=True) if {"tfrl", "train"} < set(p.cmdline())]

    while not (saved := next(root.glob("*/*/seed*/checkpoints/0*/state.json"), None)):
        time.sleep(0.05)
    nodes.update(trainer.parent().parent().pid for trainer in trainers())
    next(trainer for trainer in trainers() if f"--root_dir={saved.parents[2]}" in trainer.cmdline()).parent().kill()


if __name__ == "__main__":
    root, nodes = Path(sys.argv[1]), set()
    small = {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args={**small, "include_dashboard": False})
    try:
        cluster.add_node(**small)
        threading.Thread(target=kill_a_worker, args=(root, nodes), daemon=True).start()
        bindings = [*TINY, "Run.checkpoint_seconds = 0.5"]
        result = tfrl.sweep(
            "sac.gin",
            envs="py:toys:Sides",
            seeds=[1, 2],
            env_steps=2000,
            root_dir=root,
            gin_bindings=bindings,
            address=cluster.address,
        )
    finally:
        cluster.shutdown()
    print(json.dumps(result | {"nodes": len(nodes)}))
