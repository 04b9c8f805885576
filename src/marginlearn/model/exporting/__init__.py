"""Write a fitted model as one ONNX graph. Each stage here repeats one of the pipeline's."""
