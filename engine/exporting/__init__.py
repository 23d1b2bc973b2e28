"""COPY INTO a stage: rows become files, which appear only when their transaction commits."""
