"""Users' sessions, their connections and their transactions."""
