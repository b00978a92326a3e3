"""From a recording to a verdict: signal checks, a model, a baseline and the physics of the bearing."""
