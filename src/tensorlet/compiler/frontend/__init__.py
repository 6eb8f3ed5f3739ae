"""From graph nodes to a few primitives, by running portable kernels on symbolic arrays."""
