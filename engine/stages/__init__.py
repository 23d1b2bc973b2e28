"""The places where files are: folders and buckets."""
