"""Generated tables and helpers. The benchmarks under studies/ use them too."""
