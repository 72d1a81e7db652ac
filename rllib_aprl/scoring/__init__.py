"""Tables of many scores: matrices, noise studies, grids, and the audit's verdict."""
