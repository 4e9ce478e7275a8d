# @package _global_
# The best unsupervised recipe found for states that follow a step's role: docs/roles.md.
defaults:
  - override /embedding: roles
  - override /clustering: kmeans
