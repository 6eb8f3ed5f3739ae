from tensorlet.api.math.elementwise import sigmoid as sigmoid
from tensorlet.api.math.elementwise import tanh as tanh
