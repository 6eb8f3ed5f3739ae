from tensorlet.ops.sparse_tensor import SparseTensor as SparseTensor
