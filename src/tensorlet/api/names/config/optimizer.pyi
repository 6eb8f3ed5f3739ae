from tensorlet.api.config import get_experimental_options as get_experimental_options
from tensorlet.api.config import get_jit as get_jit
from tensorlet.api.config import set_experimental_options as set_experimental_options
from tensorlet.api.config import set_jit as set_jit
