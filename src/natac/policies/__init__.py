"""What a policy is: its spaces, networks and distributions, as arrays and as ONNX."""
