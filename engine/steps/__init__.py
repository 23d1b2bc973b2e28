"""What a task's body is made of. Sessions, tasks and workers all run these."""
