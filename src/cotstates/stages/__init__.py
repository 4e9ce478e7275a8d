"""The costly stages, each behind the cache. They import the model only when rows are missing."""
