"""The settings of a training run."""

import math
from dataclasses import dataclass
from typing import Literal

from bearing_edge.training.augmentation import Augmentation


@dataclass(frozen=True)
class Recipe:
    epochs: int
    learning_rate: float
    weight_decay: float
    schedule: Literal["cosine", "linear", "constant"]
    # With augmentation, an epoch is `random_steps` batches. Without, it is one pass over windows `hop` windows apart.
    augmentation: Augmentation | None = None
    random_steps: int = 200
    hop: float = 0.5
    batch: int = 32
    decoupled_decay: bool = True
    label_smoothing: float = 0.0
    shares: tuple[float, float] = (0.2, 0.1)  # validation and test
    seed: int = 100
    # In seconds. At a high rate, 1,024 samples can fall between two strikes of a slow shaft, so the default doubles.
    shortest_window: float = 0.0

    @property
    def keeps_best_epoch(self) -> bool:
        """A schedule that anneals under heavy augmentation is best at its end, whatever a clean validation set says."""
        return self.augmentation is None

    def default_window(self, sample_rate: float) -> int:
        return next((size for size in (1024, 2048) if size >= self.shortest_window * sample_rate), 4096)

    def rate(self, step: int, steps_per_epoch: int) -> float:
        total = self.epochs * steps_per_epoch
        if self.schedule == "cosine":
            return self.learning_rate * (1 + math.cos(math.pi * (step // steps_per_epoch) / self.epochs)) / 2
        if self.schedule == "linear":
            return self.learning_rate * min((step + 1) / min(100, total / 5), 1 - step / total)
        return self.learning_rate
