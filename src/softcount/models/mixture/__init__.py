"""Independent rows with one state each: mixtures, and naive Bayes."""
