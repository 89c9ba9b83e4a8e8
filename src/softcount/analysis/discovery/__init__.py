"""The search behind `discover`, and the checks of what it finds."""
