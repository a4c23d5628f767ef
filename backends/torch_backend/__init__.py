"""PyTorch, its CUDA graph, and the Triton kernels that work on its tensors."""
