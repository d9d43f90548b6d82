"""From a fold of any shape to one fixed-size record."""
