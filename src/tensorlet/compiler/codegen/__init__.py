"""Emits LLVM IR."""
