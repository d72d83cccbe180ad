"""Side-by-side benchmarks, one module for each comparison."""
