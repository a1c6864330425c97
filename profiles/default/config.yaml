# Snakemake loads this profile by itself, also beside --profile.

# The other triggers would retrain finished runs after an edit to a rule or an environment.
# Cheap rules list their code and settings as inputs instead.
rerun-triggers: [mtime]
# Every output is renamed into place, so one that exists is whole.
ignore-incomplete: true
# The workflow holds a lock of its own, which does not outlive a crash.
nolock: true
keep-going: true
cores: all
quiet: [host, reason]
# Solving for the best set of jobs takes longer than most of the small jobs do.
scheduler: greedy
