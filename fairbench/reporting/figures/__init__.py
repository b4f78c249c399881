"""What a report draws. Importing a module of this package loads matplotlib."""
