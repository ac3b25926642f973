"""The layer-exit classifier: a label from as few of a frozen model's blocks as it needs."""
