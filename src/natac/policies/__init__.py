"""The contract of a policy, and each kind with its arrays and its ONNX graph."""
