"""Problem files, pools and controllers on disk."""
