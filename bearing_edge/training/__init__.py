"""Training: recipes, the loop, and the way from a torch model to a bundle."""
