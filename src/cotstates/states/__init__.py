"""From step vectors to states, and what each state holds."""
