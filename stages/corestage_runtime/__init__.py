"""What the built-in stages compute with: model files, derived weights and ONNX Runtime."""
