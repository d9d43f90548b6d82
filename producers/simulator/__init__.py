"""A physical simulator of folded candidates.

Signals are built as spectra over the harmonics of the fold period. Each is a sum of components that factor into
a part that depends on time and a part that depends on radio frequency, so the two planes come without the cube.
"""
