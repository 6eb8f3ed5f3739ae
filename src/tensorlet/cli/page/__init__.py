"""The page that `inspect --html` writes. It has no script, and loads nothing."""
