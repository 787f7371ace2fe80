# Finds the notes in spectrograms of generated piano rolls.
model: transcriber
data: piano_rolls
maximize: val_frame_f1
trials: 8
epochs: 12
params:
  batch_size: 16
  lr: {float: [2e-3, 3e-2], log: true}
  clip_norm: {float: [0.03, 3], log: true}
  context: [3, 5]
  onset_weight: [1.0, 4.0]
