"""Each benchmark times the product and a baseline on the same work, in one run."""
