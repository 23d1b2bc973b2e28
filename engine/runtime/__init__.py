"""What the process needs whatever it runs: memory, sockets, the event loop and its extras."""
