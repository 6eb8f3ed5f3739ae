"""Object graphs: modules, checkpoints and SavedModels."""
