"""Reading recordings and lists of them."""

from bearing_edge.io.recording import ReadOptions, Recording, list_channels, read_recording, read_recordings

__all__ = ["ReadOptions", "Recording", "list_channels", "read_recording", "read_recordings"]
