"""Data-efficient reinforcement learning on TensorFlow and TF-Agents."""

import os

# TensorFlow reads these once, when it is imported. It leaves oneDNN off on AMD processors.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

from tfrl.api import adapt, collect, doctor, evaluate, prompt, report, serve_replay, sweep, train
from tfrl.errors import Interrupted, TfrlError

__all__ = [
    "Interrupted",
    "TfrlError",
    "adapt",
    "collect",
    "doctor",
    "evaluate",
    "prompt",
    "report",
    "serve_replay",
    "sweep",
    "train",
]
__version__ = "0.1.0"
