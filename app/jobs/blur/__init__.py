"""Anonymise files."""
