"""The language model: load it, generate with it, read its token states."""
