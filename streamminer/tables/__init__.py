"""Tables in and out.

Text is cut into columns by `layout` and `reading`. From there, text, JSON Lines, Parquet, data frames and arrays all
become events in `frames`, by way of `rows`, `cells`, `dates` and `codes`.
polars is imported only once it is needed, which plain arrays and lists never do.
"""
