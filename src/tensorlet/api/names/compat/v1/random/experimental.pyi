from tensorlet.api.random.draws import Algorithm as Algorithm
from tensorlet.api.random.draws import fold_in as _stateless_fold_in
from tensorlet.api.random.draws import stateless_shuffle as stateless_shuffle
from tensorlet.api.random.draws import split as _stateless_split
from tensorlet.api.random.generator import Generator as Generator
from tensorlet.api.random.generator import create_rng_state as create_rng_state
from tensorlet.api.random.generator import get_global_generator as get_global_generator
from tensorlet.api.random.generator import set_global_generator as set_global_generator

stateless_fold_in = _stateless_fold_in
stateless_split = _stateless_split
