# Balances a pole on a cart. An episode lasts at most 200 steps.
function: policy
preload: [sweep.models.policy]
maximize: greedy_return
score: last
trials: 10
epochs: 15
params:
  lr: {float: [1e-4, 3e-2], log: true}
  discount: {float: [0.9, 0.995]}
  entropy: {float: [1e-4, 0.1], log: true}
  units: [16, 32]
