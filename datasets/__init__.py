"""The catalogue's descriptions and the bundled tables."""
