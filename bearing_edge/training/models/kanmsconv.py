"""How KanMSConv is set up and trained."""

from typing import Any, ClassVar

from bearing_edge.architecture import MOST_CHANNELS
from bearing_edge.nn import KanMSConv, MSConv
from bearing_edge.training.augmentation import Augmentation
from bearing_edge.training.models.kind import Kind
from bearing_edge.training.recipes import Recipe


class KanMSConvKind(Kind):
    name = "kanmsconv"
    module = KanMSConv
    takes_several_channels = True
    recipes: ClassVar = {
        "paper": Recipe(50, 1e-3, 1e-4, "cosine"),
        "robust": Recipe(40, 6e-3, 0.05, "linear", Augmentation(), label_smoothing=0.05),
    }

    def new(self, classes: int, channels: int, window: int, recipe: Recipe) -> KanMSConv:
        model = KanMSConv(classes, channels, standardise=not self.sees_gain(recipe))
        if recipe.augmentation is not None:
            model.stem.reset_to_filter_bank()
        return model

    def options(self, model: KanMSConv) -> dict[str, Any]:
        if model.in_channels == 1:
            return {"standardise": model.standardise}
        return {"standardise": model.standardise, "in_channels": model.in_channels}

    def needs(self, model: KanMSConv) -> dict[str, bool]:
        complete = all(isinstance(stage.conv, MSConv) and stage.gate is not None for stage in model.stages)
        return {
            f"at most {MOST_CHANNELS} input channels": model.in_channels <= MOST_CHANNELS,
            "MSConv and SE in every stage": complete,
        }

    def sees_gain(self, recipe: Recipe) -> bool:
        return recipe.augmentation is None
