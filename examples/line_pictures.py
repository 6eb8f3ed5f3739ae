"""The demo model's data: small noisy pictures of one line."""

import numpy as np

CLASSES = ["horizontal", "vertical", "diagonal"]


def draw(generator, count):
    """Pictures of shape [count, 8, 8, 1], and their classes, which take turns."""
    labels = np.arange(count) % len(CLASSES)
    rows, columns = np.indices((8, 8))
    positions = np.stack([rows, columns, rows - columns + 4])[labels]
    lines = positions == generator.integers(1, 7, (count, 1, 1))
    pictures = lines + generator.normal(0, 0.1, lines.shape)
    return pictures[..., None].astype(np.float32), labels
