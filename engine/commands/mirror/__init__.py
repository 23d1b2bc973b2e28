"""The statements that `headrace mirror` prints."""
