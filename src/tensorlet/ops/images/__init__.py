"""Image ops: resizing, sampling, colour, detection and file formats."""
