"""How each model is trained."""

import math
from dataclasses import dataclass
from typing import Literal

from bearing_edge.errors import InputError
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


RECIPES = {
    ("kanmsconv", "paper"): Recipe(50, 1e-3, 1e-4, "cosine"),
    ("kanmsconv", "robust"): Recipe(40, 6e-3, 0.05, "linear", Augmentation(), label_smoothing=0.05),
    # The paper states neither the batch size nor the number of epochs.
    ("kan-hypermp", "paper"): Recipe(50, 1e-3, 5e-6, "constant", hop=1.0, decoupled_decay=False, shares=(0.2, 0.2)),
    ("kan-hypermp", "robust"): Recipe(
        12,
        1e-3,
        0.05,
        "linear",
        Augmentation(
            0.01, blended_share=0.0, noisy_share=0.5, clean_path_db=0.5, noisy_path_db=0.3, scrambled_share=0.0
        ),
        batch=64,
        shortest_window=0.04,
        label_smoothing=0.05,
        shares=(0.2, 0.2),
    ),
}


def find_recipe(model: str, name: str) -> Recipe:
    if (model, name) not in RECIPES:
        raise InputError(
            f"the model is kanmsconv or kan-hypermp and the recipe robust or paper, not {model!r} and {name!r}"
        )
    return RECIPES[model, name]
