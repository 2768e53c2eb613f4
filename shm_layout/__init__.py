"""What lies in shared memory, and the kernels that keep it in shape."""
