"""Lattice rescoring, consensus and system combination."""
