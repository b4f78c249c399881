"""Reading tables as people really save them."""
