"""One file for each directed pair: what is true of those two protocols together."""
