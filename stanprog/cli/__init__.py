"""Flags in, a library call, an exit status out."""
