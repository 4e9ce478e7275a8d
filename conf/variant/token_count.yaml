# @package _global_
# Control: tokens so far, with no hidden states.
variant: token_count
embedding:
  _target_: cotstates.embedding.token_count.TokenCount
