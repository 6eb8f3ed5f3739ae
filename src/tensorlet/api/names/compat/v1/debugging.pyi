from tensorlet.api.math.elementwise import is_finite as is_finite
from tensorlet.api.math.elementwise import is_inf as is_inf
from tensorlet.api.math.elementwise import is_nan as is_nan
from tensorlet.api.math.reductions import is_non_decreasing as is_non_decreasing
from tensorlet.api.math.reductions import is_strictly_increasing as is_strictly_increasing
