from . import experimental as experimental
from tensorlet.transforms.autograph.conversion import to_code as to_code
from tensorlet.transforms.autograph.conversion import to_graph as to_graph
from tensorlet.transforms.autograph.options import set_verbosity as set_verbosity
