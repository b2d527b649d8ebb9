"""Rows of any table as events: what text files, Parquet and data frames have in common."""
