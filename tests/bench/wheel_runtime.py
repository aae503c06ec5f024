"""The peer of the runner: ExecuTorch's Python runtime. Prints the median seconds of a run.

wheel_runtime.py MODEL.pte INPUT.npy RUNS
"""

import statistics
import sys
import time

import numpy
import torch
from executorch.runtime import Runtime


def main() -> None:
    method = Runtime.get().load_program(sys.argv[1]).load_method("forward")
    inputs = [torch.from_numpy(numpy.load(sys.argv[2]))]
    method.execute(inputs)
    seconds = []
    for _ in range(int(sys.argv[3])):
        start = time.perf_counter()
        method.execute(inputs)
        seconds.append(time.perf_counter() - start)
    print(statistics.median(seconds))


if __name__ == "__main__":
    main()
