"""The compiled kernels. Callers validate; these trust their arguments."""
