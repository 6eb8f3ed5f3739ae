"""The experimental GPU device: the portable kernels, run on a library of the Python array API."""
