"""Distribution strategies: one program, run once for each replica."""
