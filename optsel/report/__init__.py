"""Figures, the HTML report and optuna-dashboard."""
