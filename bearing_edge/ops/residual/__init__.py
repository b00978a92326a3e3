"""The end of a stage: scale, residual sum and GELU."""
