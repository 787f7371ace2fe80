# Reads lines of two to four digits, with no word of where each one is.
model: sequence
data: digit_strings
minimize: val_label_error_rate
sampler: grid
epochs: 6
params:
  batch_size: 25
  clip_norm: 5
  network: [conv16-pool2-lstm32, conv16-pool2-bilstm32, conv16-pool2-conv32]
  lr: [0.005, 0.015]
