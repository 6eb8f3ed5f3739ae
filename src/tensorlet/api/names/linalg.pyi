from tensorlet.api.linalg.products import cross as cross
from tensorlet.api.linalg.products import matmul as matmul
from tensorlet.api.linalg.products import matvec as matvec
