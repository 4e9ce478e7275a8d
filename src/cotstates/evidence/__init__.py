"""How far the states can be trusted: controls, labels and group differences."""
