defaults:
  - _self_
  - model: smollm2_360m  # reads the traces and, given questions, writes them
  - dataset: starter
  - generation: local
  - segmentation: auto
  - embedding: spectral
  - clustering: kmeans
  - simulation: paper
  - intervention: none   # answer, branch or steer: an experiment on the model
  - variant: null        # one change from the paper; +experiment=ablation sweeps them
  - override hydra/help: cotstates
  - override hydra/job_logging: cotstates

seed: 0                  # moves clustering, rollouts, resampling and an intervention's choice of traces
describe_by: null        # reasoning, or your taxonomy: describe each state by its mix of roles
risk: false              # learn where traces go wrong; +experiment=outcomes sets it
figures: true
pdf: false               # draw the figures as PDF too
tsne: null               # draw the t-SNE figure; null is yes, unless the states are fixed roles
verbose: false           # print every finding, metric and warning, and not only the main ones
keep_vectors: false      # store the step vectors of a run with roles too, as refit needs
objective: silhouette    # the metric that a job returns to an optimising sweeper

cache_dir: null          # null is the user's cache folder
cache_only: false        # fail rather than run the model
read_ahead: auto         # also read for the paper's method and embedding=roles: all, none, or if free

judge:                   # a model on an OpenAI-compatible server, for clustering=judge or dataset.grader=judge
  base_url: null         # such as http://localhost:8000/v1
  model: null            # its name on the server
  api_key_env: null      # the variable that holds the key; with null, only OpenAI gets OPENAI_API_KEY
  budget: null           # the most tokens to send in a run; 0 only states the cost
  steps_per_request: 20
  max_tokens: 8192       # of a reply, with its thinking
  temperature: auto      # 0 or, for a model that is known to think, its makers' advice
  concurrency: 8
  retries: 5
  timeout: 1800          # seconds a request
  extra_body: {}         # more fields: +judge.extra_body.reasoning_effort=low; null leaves one out

shard:
  index: null            # fill the cache with this shard's rows, and analyse nothing
  count: 1

tracking:
  uri: null              # null is MLFLOW_TRACKING_URI, else ./mlflow.db
  experiment: cotstates
  mode: live             # deferred opens no database; `cotstates log` does so later
  extra_fields: false    # true sends the fields that were not read to a remote store too

hydra:
  job:
    name: cotstates
  run:                   # to the microsecond, so that parallel commands never share a folder
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  callbacks:
    plan_sweep:
      _target_: cotstates.cli.PlanSweep
