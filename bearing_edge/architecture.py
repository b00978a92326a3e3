"""The models' fixed dimensions, shared by the torch modules and by the backends that run without torch."""

from dataclasses import dataclass

MOST_CHANNELS = 4  # of a bundle's input
STEM_CHANNELS = 32
STEM_KERNEL = 15
STAGE_CHANNELS = (64, 128, 256)
BRANCH_KERNELS = (3, 5, 7, 9)
SE_REDUCTION = 8
FEATURES = STAGE_CHANNELS[-1]
NORM_EPSILON = 1e-5

# Standardising divides by the window's peak first, so that its variance can neither overflow nor vanish in FP32.
# Both floors matter only for a constant window, which comes out as zeros.
PEAK_FLOOR = 1e-30
VARIANCE_FLOOR = 1e-12


@dataclass(frozen=True)
class SplineGrid:
    """Uniform B-splines of degree `order` on `size` intervals of [low, high], extended by `order` knots each side."""

    size: int = 5
    order: int = 3
    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if self.size < 1 or self.order < 1 or not self.low < self.high:
            raise ValueError(f"a spline grid needs size >= 1, order >= 1 and low < high, not {self}")

    @property
    def bases(self) -> int:
        return self.size + self.order

    @property
    def step(self) -> float:
        return (self.high - self.low) / self.size

    @property
    def first_knot(self) -> float:
        return self.low - self.order * self.step


def halved(length: int) -> int:
    """The length after a convolution of odd width k, padding k // 2 and stride 2."""
    return (length + 1) // 2


def stem_length(window: int) -> int:
    return halved(window) // 2


# KAN-HyperMP's spectra are multiplied by this over the root of their length, which brings their bins near 1.
SPECTRUM_GAIN = 4.0


def decimated_lengths(window: int, rates: int) -> list[int]:
    """Of the window at its own rate, at half of it, at a quarter, and so on."""
    return [-(-window // 2**rate) for rate in range(rates)]


def spectral_features(window: int, rates: int) -> int:
    """Each rate gives its bins from 1 to Nyquist. Bin 0 says little after min-max scaling, and dwarfs the rest."""
    return sum(length // 2 for length in decimated_lengths(window, rates))


def spectrum_bands(window: int) -> int:
    """Into which the classical comparison divides a window's spectrum."""
    return min(32, window // 4)


def novelty_frame(window: int) -> int:
    """The length of the half-overlapping frames whose mean spectrum the novelty check takes."""
    return min(256, 1 << (window.bit_length() - 1))


def novelty_bands(window: int) -> int:
    """Each is two of a frame's bins, from bin 1 up. The top eighth is left out: it shows the anti-alias filter."""
    return novelty_frame(window) // 4 * 7 // 8


SHARE_FLOOR = 1e-8  # of a window's power in one of those bands: below it lies rounding error
