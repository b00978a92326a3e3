"""The processor that kernels are compiled for: this one, or the one that Numba's variables name. It needs no Numba."""

import os
from dataclasses import dataclass

import llvmlite.binding as llvm


def _features() -> str:
    named = os.environ.get("NUMBA_CPU_FEATURES")
    if named is not None:
        return named
    if PROCESSOR == "generic":
        return ""
    try:
        features: list[str] = llvm.get_host_cpu_features().flatten().split(",")
    except RuntimeError:  # LLVM can't ask every operating system
        return ""
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        features = [feature.replace("+avx", "-avx") for feature in features]
    return ",".join(features)


def _vectors(features: set[str]) -> tuple[int, int]:
    """(floats in a vector, vector registers)."""
    if "+avx512f" in features:
        return 16, 32
    if "+avx" in features:
        return 8, 16
    return (4, 32) if "+neon" in features else (4, 16)


def _dot_product(features: set[str]) -> str | None:
    """The instructions that multiply bytes and add them up, at the full width of a vector."""
    if "+avx512f" in features:
        choices = {"+avx512vnni": "VNNI", "+avx512bw": "PMADD"}
    else:
        choices = {"+avxvnni": "VNNI", "+avx2": "PMADD", "+dotprod": "SDOT"}
    return next((name for feature, name in choices.items() if feature in features), None)


TRIPLE: str = llvm.get_process_triple()
PROCESSOR: str = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
FEATURES = _features()
LANES, REGISTERS = _vectors(set(FEATURES.split(",")))
CAN_LOOK_UP = "+avx512dq" in FEATURES
DOT_PRODUCT = _dot_product(set(FEATURES.split(",")))


@dataclass(frozen=True)
class Shape:
    """A tile's size, known at compile time. `columns` is a multiple of LANES."""

    rows: int
    columns: int

    @property
    def vectors(self) -> int:
        return self.rows * self.columns // LANES
