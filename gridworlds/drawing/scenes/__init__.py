"""Computes the geometry of each kind of picture from a `RenderModel` and its `Layers`."""
