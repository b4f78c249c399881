"""What a report says: the findings, grids and warnings of each table, board, repair and diagnosis."""
