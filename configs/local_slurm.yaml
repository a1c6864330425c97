# For tools/local-slurm, whose GPUs exist only for the scheduler.
cluster:
  cpu_partition: cpu
  gpu_partition: gpu
  gpu_type: fake
  require_gpu: false
hardware: {threads: 1}
