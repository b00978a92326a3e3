"""The multi-scale depthwise convolution."""
