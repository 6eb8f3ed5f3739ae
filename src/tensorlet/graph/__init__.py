"""The graph IR, functions, GraphDef import and export, and passes."""
