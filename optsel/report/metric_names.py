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


def metric_scale(metric: str) -> str:
    """A sentence on how to read it, for the default metrics."""
    return _SCALES.get(metric_name(metric), "")


def metric_name(metric: str) -> str:
    return _NAMES.get(metric, metric)
