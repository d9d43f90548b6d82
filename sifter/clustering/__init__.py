"""DCA fusion and hybrid clustering. Equation numbers are those of the hybrid-clustering paper (docs/method.md)."""
