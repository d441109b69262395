"""What readers call the metrics."""

_NAMES = {
    "roc_auc": "ROC AUC",
    "roc_auc_ovr": "ROC AUC",
    "pr_auc": "PR AUC",
    "r2": "R²",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "time_dependent_auc": "time-dependent AUC",
    "integrated_brier": "integrated Brier score",
    "poisson_deviance": "Poisson deviance",
    "deviance_explained": "deviance explained",
    "observed_over_predicted": "observed over predicted",
    "brier": "Brier score",
    "calibration_slope": "calibration slope",
    "calibration_intercept": "calibration intercept",
    "f1": "F1",
    "f1_macro": "F1, mean of classes",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
    "log_loss_reduction": "log loss reduction",
    "recall_positive": "sensitivity",
    "recall_negative": "specificity",
    "precision_positive": "positive predictive value",
    "precision_negative": "negative predictive value",
}
_SCALES = {
    "ROC AUC": "On this scale, 1 is perfect and 0.5 is a coin toss.",
    "R²": "On this scale, 1 is perfect and 0 is no better than guessing the average.",
    "concordance": "It is the share of pairs of rows whose order in time is foretold: 1 is perfect, 0.5 a coin toss.",
    "neg_mean_poisson_deviance": "On this scale, 0 is perfect and lower is worse.",
    "neg_log_loss": "On this scale, 0 is perfect and lower is worse.",
    "neg_mean_squared_error": "On this scale, 0 is perfect and lower is worse.",
}
_MEANINGS = {
    "ROC AUC": "How often a case ranks above a non-case. Higher is better; 0.5 is chance.",
    "PR AUC": "The mean precision as more cases are caught. Higher is better.",
    "R²": "The share of the variance that is predicted. Higher is better; 0 is the average.",
    "concordance": "How often the earlier event had the higher risk. Higher is better; 0.5 is chance.",
    "time-dependent AUC": "ROC AUC for the event by a time, as a mean over times. Higher is better.",
    "root mean squared error": "The typical error, with large ones counting most. Lower is better.",
    "mean absolute error": "The average error, in the target's units. Lower is better.",
    "integrated Brier score": "The squared error of the survival curves. Lower is better.",
    "Brier score": "The squared error of the probabilities. Lower is better.",
    "log loss": "Punishes sure, wrong probabilities most. Lower is better.",
    "log loss reduction": "The share of the log loss with no columns that is saved. Higher is better.",
    "Poisson deviance": "The error of the predicted counts. Lower is better.",
    "deviance explained": "The share of the deviance with no columns that is saved. Higher is better.",
    "observed over predicted": "All observed counts over all predicted ones. 1 is ideal.",
    "calibration slope": "1 is ideal. Below 1, predictions are too extreme.",
    "calibration intercept": "0 is ideal. Above 0, predictions are too low.",
    "accuracy": "The share of rows whose class is named rightly. Higher is better.",
    "balanced accuracy": "Accuracy with each class counting alike. Higher is better.",
    "F1": "A mean of sensitivity and positive predictive value. Higher is better.",
    "F1, mean of classes": "A mean of each class's sensitivity and precision. Higher is better.",
    "sensitivity": "The share of cases that are flagged. Higher is better.",
    "specificity": "The share of non-cases that are not flagged. Higher is better.",
    "positive predictive value": "The share of flagged rows that are cases. Higher is better.",
    "negative predictive value": "The share of other rows that are non-cases. Higher is better.",
}


def metric_meaning(metric: str) -> str:
    """One that has no entry is a scorer's, and those are all so."""
    return _MEANINGS.get(metric_name(metric), "Higher is better.")


def metric_scale(metric: str) -> str:
    """A sentence on how to read it, for the default metrics."""
    return _SCALES.get(metric_name(metric), "")


def metric_name(metric: str) -> str:
    return _NAMES.get(metric, metric)
