from tensorlet.transforms.autograph.options import Feature as Feature
from tensorlet.transforms.autograph.options import do_not_convert as do_not_convert
from tensorlet.transforms.autograph.options import set_loop_options as set_loop_options
