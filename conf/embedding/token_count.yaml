# The control: the response tokens so far, with no hidden states at all.
_target_: cotstates.embedding.token_count.TokenCount
