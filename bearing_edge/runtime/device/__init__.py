"""The little of CUDA's driver API that the GPU backends need. Importing it does no CUDA work."""

from bearing_edge.runtime.device.device import Device, DeviceInfo, cuda_advice, find_driver, open_device

__all__ = ["Device", "DeviceInfo", "cuda_advice", "find_driver", "open_device"]
