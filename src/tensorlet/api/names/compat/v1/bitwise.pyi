from tensorlet.api.math.elementwise import bitwise_and as bitwise_and
from tensorlet.api.math.elementwise import bitwise_or as bitwise_or
from tensorlet.api.math.elementwise import bitwise_xor as bitwise_xor
from tensorlet.api.math.elementwise import invert as invert
from tensorlet.api.math.elementwise import left_shift as left_shift
from tensorlet.api.math.elementwise import right_shift as right_shift
