"""Where a model goes wrong: risk for traces and steps, and what it is worth."""
