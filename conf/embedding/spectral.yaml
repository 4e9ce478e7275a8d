# The paper: the top eigenvalues of the Gram matrix of all token states so far.
_target_: cotstates.embedding.spectral.Spectral
k_eig: 64
projection_dim: 128    # null for no projection
projection_seed: 0
transform: raw         # or log1p, normalised
layer: last            # or an index into hidden_states, or a fraction of the depth
random_weights: false  # read with an untrained model, as a control
