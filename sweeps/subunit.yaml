# Spike counts from white noise. The simulated cells use a window of 4 and a stride of 2.
# Each trial's folder gets pictures/filters.png.
model: subunit
data: white_noise
minimize: val_poisson
trials: 12
epochs: 8
params:
  batch_size: 100
  lr: 0.01
  architecture: [one_layer, two_layer, rich]
  window: {choice: [3, 4], when: {architecture: one_layer}}
  stride: {choice: [1, 2], when: {architecture: one_layer}}
  coarse_window: {choice: [2, 3], when: {architecture: two_layer}}
  coarse_stride: {choice: [1, 2], when: {architecture: two_layer}}
  rich_window: {choice: [4, 6], when: {architecture: rich}}
  rich_stride: {choice: [1, 2], when: {architecture: rich}}
  lam_w: {float: [1e-3, 1], log: true}
start_with:
  - {architecture: one_layer, window: 4, stride: 2, lam_w: 0.1}
  - {architecture: two_layer}
  - {architecture: rich}
