"""libtensorflow's C ABI: `functions` implements it, and `building` generates the library that calls them."""
