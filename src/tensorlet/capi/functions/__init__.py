"""The C functions. Each `TF_*` or `TFE_*` function here is exported, with the C types that it is annotated with.

A module's `HEADER` says where its functions are declared. A class with such a name is an opaque C type.
"""
