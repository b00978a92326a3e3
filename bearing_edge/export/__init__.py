"""From a bundle to an ONNX graph at some precision, through the accuracy gate, to a TensorRT engine."""
