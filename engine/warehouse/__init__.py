"""The contract that every executor fulfils, and the pool of connections."""
