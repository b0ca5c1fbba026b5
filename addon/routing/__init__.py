"""Which providers may answer a model, and the order in which they and their keys are tried."""
