# A tiny BERT, trained by Hugging Face's Trainer. It needs `pip install "transformers[torch]"`.
function: own_code/transformers_train.py:train
maximize: eval_accuracy
trials: 6
epochs: 4
params:
  learning_rate: {float: [1e-3, 3e-2], log: true}
  weight_decay: {float: [0, 0.1]}
