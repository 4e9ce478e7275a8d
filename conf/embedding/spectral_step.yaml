# The top eigenvalues of each step's own Gram matrix.
defaults: [spectral, _self_]

_target_: cotstates.embedding.spectral.SpectralStep
