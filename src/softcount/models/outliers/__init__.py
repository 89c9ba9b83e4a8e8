"""An outlier detector: how far each row lies from the others, on one scale whatever its gaps."""
