"""What a new or changed definition must satisfy."""
