"""The backend that runs the whole of KanMSConv in one CUDA kernel, kernels/kanmsconv.cu."""
