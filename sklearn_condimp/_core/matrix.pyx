"""One view of dense and sparse data for the kernels."""

import numpy as np
from scipy.sparse import issparse

from libc.stdint cimport int32_t, int64_t


cdef class Matrix:
    """A C-ordered float32 array, or a float32 CSR matrix in canonical format."""

    def __init__(self, X):
        cdef const float[::1] data = X.data if issparse(X) else X.reshape(-1)
        cdef const int32_t[::1] indices = None
        cdef const int64_t[::1] indptr = None
        self.values.n_rows, self.values.n_columns = X.shape
        if data.shape[0]:
            self.values.data = &data[0]
        if issparse(X):
            indices = X.indices.astype(np.int32, copy=False)
            indptr = X.indptr.astype(np.int64, copy=False)
            self.values.indptr = &indptr[0]
            if data.shape[0]:
                self.values.indices = &indices[0]
        self.arrays = data, indices, indptr
