# @package _global_
# States that follow what a step does rather than where it stands: docs/roles.md.
defaults:
  - override /embedding: pooled
  - override /clustering: kmeans

embedding:
  layer: 0.55
  opening_weight: 0.5
  last_weight: 0.7
  standardise: true
