from . import experimental as experimental
from tensorlet.transforms.autograph.options import set_verbosity as set_verbosity
