# No intervention: the run only describes its traces.
