"""What a long-running process needs: signals, logs, memory and systemd."""
