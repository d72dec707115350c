"""The store of Parquet tables and decisions, and the SQL engines."""
