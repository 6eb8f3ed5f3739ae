"""Machine code at run time: compiling, caching, loading and threads."""
