"""What forced answers, branches and steering show. The pipeline runs the model for them."""
