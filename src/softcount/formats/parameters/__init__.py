"""Parameters as a user specifies and reads them: as keywords, or as a tidy table."""
