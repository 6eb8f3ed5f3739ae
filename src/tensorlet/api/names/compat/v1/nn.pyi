from tensorlet.api.math.elementwise import tanh as tanh
