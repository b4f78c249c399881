"""Tables, schemas, encoding, splits, counterparts and the catalogue."""
