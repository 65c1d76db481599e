"""CANN's check of a folder of bf16 outputs, stated in NumPy. Prints the seconds that it took, without start-up.

Usage: cann_method.py FOLDER RANKS
"""

import sys
import time
from pathlib import Path

import numpy as np


def read_bf16(path):
    return np.left_shift(np.fromfile(path, "u2"), 16, dtype="u4").view("f4")


def figures(golden, actual):
    error = np.abs(golden - actual)
    mse = np.mean(error**2)
    cosine = golden @ actual / (np.linalg.norm(golden) * np.linalg.norm(actual))
    return {"mae": error.mean(), "max_ae": error.max(), "mse": mse, "rmse": np.sqrt(mse), "cos_sim": cosine}


def main():
    folder, ranks = Path(sys.argv[1]), int(sys.argv[2])
    start = time.perf_counter()
    for rank in range(ranks):
        found = figures(*(read_bf16(folder / f"output_{side}_{rank}.bin") for side in ("cpu", "npu")))
        if not (found["mae"] < 5e-3 and found["cos_sim"] > 0.999):
            sys.exit(f"rank {rank} fails: {found}")
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
