from tensorlet.api.array.legacy import sparse_segment_mean as _segment_mean
from tensorlet.api.array.legacy import sparse_segment_sqrt_n as _segment_sqrt_n
from tensorlet.api.array.legacy import sparse_segment_sum as _segment_sum
from tensorlet.api.text.legacy import sparse_add as _add
from tensorlet.api.text.legacy import sparse_concat as _concat
from tensorlet.api.text.legacy import sparse_placeholder as _placeholder
from tensorlet.api.text.legacy import sparse_reduce_max as _reduce_max
from tensorlet.api.text.legacy import sparse_reduce_max_sparse as _reduce_max_sparse
from tensorlet.api.text.legacy import sparse_reduce_sum as _reduce_sum
from tensorlet.api.text.legacy import sparse_reduce_sum_sparse as _reduce_sum_sparse
from tensorlet.api.text.legacy import sparse_split as _split
from tensorlet.api.text.sparse import bincount as bincount
from tensorlet.api.text.sparse import cross as cross
from tensorlet.api.text.sparse import cross_hashed as cross_hashed
from tensorlet.api.text.sparse import expand_dims as expand_dims
from tensorlet.api.text.sparse import eye as eye
from tensorlet.api.text.sparse import fill_empty_rows as fill_empty_rows
from tensorlet.api.text.sparse import from_dense as from_dense
from tensorlet.api.text.sparse import mask as mask
from tensorlet.api.text.sparse import sparse_dense_matmul as _matmul
from tensorlet.api.text.sparse import maximum as maximum
from tensorlet.api.text.sparse import merge as merge
from tensorlet.api.text.sparse import minimum as minimum
from tensorlet.api.text.sparse import reorder as reorder
from tensorlet.api.text.sparse import reset_shape as reset_shape
from tensorlet.api.text.sparse import reshape as reshape
from tensorlet.api.text.sparse import retain as retain
from tensorlet.api.text.sparse import slice as slice
from tensorlet.api.text.sparse import softmax as softmax
from tensorlet.api.text.sparse import sparse_dense_matmul as sparse_dense_matmul
from tensorlet.api.text.sparse import to_dense as to_dense
from tensorlet.api.text.sparse import to_indicator as to_indicator
from tensorlet.api.text.sparse import transpose as transpose
from tensorlet.ops.sparse_tensor import SparseTensor as SparseTensor

segment_mean = _segment_mean
segment_sqrt_n = _segment_sqrt_n
segment_sum = _segment_sum
add = _add
concat = _concat
placeholder = _placeholder
reduce_max = _reduce_max
reduce_max_sparse = _reduce_max_sparse
reduce_sum = _reduce_sum
reduce_sum_sparse = _reduce_sum_sparse
split = _split
matmul = _matmul
