# The reader writes the traces itself.
_target_: cotstates.llm.settings.LocalGeneration
max_new_tokens: 512
temperature: 0.0  # greedy
top_p: 1.0
samples: 1        # traces a question
seed: 0
prefill: auto     # the start of every response: "Step 1:" for SmolLM2, else nothing
repetition_penalty: auto  # 1, which is none; 1.1 for SmolLM2-135M, which otherwise loops
