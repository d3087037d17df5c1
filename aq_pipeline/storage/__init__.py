"""The Parquet lake and the model registry."""
