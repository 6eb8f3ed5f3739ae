from tensorlet.api.array.selection import sparse_segment_mean as _segment_mean
from tensorlet.api.array.selection import sparse_segment_sqrt_n as _segment_sqrt_n
from tensorlet.api.array.selection import sparse_segment_sum as _segment_sum
from tensorlet.ops.sparse_tensor import SparseTensor as SparseTensor

segment_mean = _segment_mean
segment_sqrt_n = _segment_sqrt_n
segment_sum = _segment_sum
