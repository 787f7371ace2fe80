# Any function of a trial: here, a support vector machine from scikit-learn.
function: own_code/svm.py:train
maximize: accuracy
trials: 30
params:
  kernel: [rbf, poly]
  C: {float: [0.01, 100], log: true}
  gamma: {float: [1e-3, 1], log: true}
  degree: {int: [2, 4], when: {kernel: poly}}
