"""Start flows when streams have changes, and look after the streams."""
