"""What readers call the metrics."""

_NAMES = {
    "roc_auc": "ROC AUC",
    "roc_auc_ovr": "ROC AUC",
    "pr_auc": "PR AUC",
    "r2": "R²",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "f1": "F1",
    "f1_macro": "F1, mean of classes",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
    "log_loss_reduction": "log loss reduction",
    "recall_positive": "sensitivity (recall)",
    "recall_negative": "specificity",
    "precision_positive": "positive predictive value (precision)",
    "precision_negative": "negative predictive value",
}


def metric_name(metric: str) -> str:
    return _NAMES.get(metric, metric)
