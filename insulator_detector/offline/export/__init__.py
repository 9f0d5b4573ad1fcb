"""From trained weights to the deployed ONNX file."""
