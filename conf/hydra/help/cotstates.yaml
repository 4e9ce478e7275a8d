app_name: cotstates
header: ""
footer: ""
template: |-
  cotstates finds latent states, and a Markov chain over them, in chain-of-thought traces.

    cotstates [key=value ...]       one run
    cotstates -m key=a,b,c ...      a sweep
    cotstates compare [RUN ...]     what a sweep found, from MLflow or from folders
    cotstates refit RUN --k 3,4     other states from a run's vectors, with no model
    cotstates label RUN FILE        give new traces a run's states
    cotstates name RUN [FILE]       name a run's states and redraw it
    cotstates review RUN            a run's least confident steps, for you to correct
    cotstates audit RUN             check the roles on a random sample, and correct the shares
    cotstates show RUN [TRACE_ID]   the summary again, or any trace whole
    cotstates export RUN -o FILE    write the traces that meet a condition, given by --where
    cotstates log DIR ...           log deferred runs to MLflow
    cotstates cache [clear]         the cache's place and size

  == Groups: choose with group=option, or +experiment=option and +cluster=option ==

  $APP_CONFIG_GROUPS
  == Keys: set with key=value ==

  $CONFIG
  Each subcommand has its own --help. Hydra's flags: --hydra-help.
