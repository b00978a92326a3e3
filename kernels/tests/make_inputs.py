"""Writes the weights and the simulated recording that the ctest tests use."""

import sys
from pathlib import Path

import numpy as np

from bearing_edge.bundle import read_bundle
from bearing_edge.datasets.simulator import Machine, simulate
from bearing_edge.runtime.cuda.weights_file import weights_file

bundle, folder = read_bundle(sys.argv[1]), Path(sys.argv[2])
content = weights_file(bundle, probes=1)
(folder / "model.weights").write_bytes(content)
(folder / "damaged.weights").write_bytes(content[:5000] + bytes([content[5000] ^ 1]) + content[5001:])
np.savetxt(folder / "simulated_outer.txt", simulate(Machine(), "outer", 0.1, bundle.sample_rate, severity=0.15))
