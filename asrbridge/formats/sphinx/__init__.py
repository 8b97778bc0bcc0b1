"""CMU Sphinx files."""
