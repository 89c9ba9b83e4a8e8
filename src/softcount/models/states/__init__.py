"""What models share that give each row one state: mixtures, naive Bayes and HMMs."""
