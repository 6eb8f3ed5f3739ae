from tensorlet.api.linalg.products import cross as cross
from tensorlet.api.linalg.products import matvec as matvec
