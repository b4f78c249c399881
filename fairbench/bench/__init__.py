"""Recipes, planning the missing runs, and executing them."""
