"""Reproducible experiments and benchmarks. Run each as `python -m studies.NAME`."""
