from dataclasses import replace

import pytest

from bearing_edge.training import recipes


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    for key, recipe in recipes.RECIPES.items():
        monkeypatch.setitem(recipes.RECIPES, key, replace(recipe, random_steps=8))
    monkeypatch.setattr("bearing_edge.training.bundling._MOST_SAMPLES", 2**14)
    monkeypatch.setattr("bearing_edge.evaluation.evaluate._MOST_SAMPLES", 2**16)
