import os

# Test processes share the cores, and BLAS threads that compete for them make small matrices ten times slower.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")
