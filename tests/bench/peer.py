"""The peer: the same work with ExecuTorch's Inspector. Prints its seconds without imports.

peer.py ops CAPTURE | peer.py compare REFERENCE TARGET
"""

import sys
import time

from executorch.devtools import Inspector
from executorch.devtools.inspector._inspector_utils import calculate_cosine_similarity, calculate_mse, calculate_snr


def main() -> None:
    start = time.perf_counter()
    if sys.argv[1] == "ops":
        Inspector(etdump_path=f"{sys.argv[2]}/etdump.etdp").to_dataframe()
    else:
        sides = [
            Inspector(f"{path}/etdump.etdp", debug_buffer_path=f"{path}/debug_output.bin") for path in sys.argv[2:]
        ]
        for reference, target in zip(*(side.event_blocks[-1].events for side in sides)):
            if reference.name.startswith("native_call") and reference.debug_data:
                for metric in (calculate_mse, calculate_snr, calculate_cosine_similarity):
                    metric(reference.debug_data, target.debug_data)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
