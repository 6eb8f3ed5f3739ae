"""The ops of neural networks: activations, losses, windows, normalisation and recurrent cells."""
