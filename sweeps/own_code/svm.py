"""A scikit-learn estimator. It has no epochs, so the function returns its one score."""

from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

x, y = load_digits(return_X_y=True)


def train(trial):
    return cross_val_score(SVC(**trial.params), x / 16, y, cv=3).mean()
