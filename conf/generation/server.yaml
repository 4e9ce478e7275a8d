# An OpenAI-compatible server writes the traces, and `model` reads them.
_target_: cotstates.llm.settings.ServerGeneration
base_url: null           # required, such as http://localhost:8000/v1
model: null              # its name on the server; null is model.name
tokenizer: null          # its Hub id or folder, for interventions; null tries `model`, then that name
api_key_env: null        # the variable that holds the key; with null, only OpenAI gets OPENAI_API_KEY
concurrency: 16
retries: 5
timeout: auto            # seconds a request: 600, or half of max_new_tokens if that is more
extra_body: {}           # more fields: +generation.extra_body.min_p=0.05; null leaves one out
partial_thinking: false  # take replies whose thinking is hidden, or only a summary
# auto is the paper's 512 greedy tokens or, for a model that thinks, its makers' advice.
max_new_tokens: auto
temperature: auto
top_p: auto
top_k: auto
samples: 1
seed: 0
