"""Plans: how a listing is divided between compiled regions and NumPy kernels, and run."""
