# An unmodified argparse script. ASHA pauses it at each rung, and --load carries the best on.
command: python own_code/script.py {args} --max_epochs {epochs} --out {dir}
resume_args: --load {dir}
preload: [sklearn.datasets]
maximize: val_accuracy
scheduler: asha
trials: 18
epochs: 18
params:
  lr: {float: [1e-3, 10], log: true}
  batch_size: [16, 64, 256]
