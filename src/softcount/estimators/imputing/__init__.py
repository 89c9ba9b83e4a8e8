"""The model that `Imputer` chooses by itself."""
