"""Who may ask, which endpoint they ask for, and what the request says."""
