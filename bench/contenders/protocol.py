"""The Python side of protocol.ts."""

import json
import time
from pathlib import Path

import numpy as np


def read_dataset(folder):
    """Returns the workload's settings, its inputs and its labels."""
    folder = Path(folder)
    workload = json.loads((folder / "workload.json").read_text())
    inputs = [
        np.fromfile(folder / f"{spec['name']}.bin", np.int32 if "ids" in spec else np.float32).reshape(-1, *spec["shape"])
        for spec in workload["inputs"]
    ]
    return workload, inputs, np.fromfile(folder / "labels.bin", np.int32)


def shuffled_batches(rows, batch_size):
    """The row numbers of each global batch, epoch after epoch."""
    generator = np.random.default_rng(1)
    while True:
        yield from generator.permutation(rows).reshape(-1, batch_size)


def timed(step, steps):
    """Runs `steps` steps and returns the report. Reading the loss waits for work that is still queued."""
    start = time.perf_counter()
    for _ in range(steps):
        loss = step()
    loss = float(loss)
    return json.dumps({"steps": steps, "seconds": time.perf_counter() - start, "loss": loss})
