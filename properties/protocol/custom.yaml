# The user's own eval_args or benchmark_filename, over loo.yaml.
