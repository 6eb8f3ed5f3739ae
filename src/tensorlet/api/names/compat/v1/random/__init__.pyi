from . import experimental as experimental
from tensorlet.api.random.candidates import all_candidate_sampler as all_candidate_sampler
from tensorlet.api.random.candidates import fixed_unigram_candidate_sampler as fixed_unigram_candidate_sampler
from tensorlet.api.random.candidates import learned_unigram_candidate_sampler as learned_unigram_candidate_sampler
from tensorlet.api.random.candidates import log_uniform_candidate_sampler as log_uniform_candidate_sampler
from tensorlet.api.random.candidates import uniform_candidate_sampler as uniform_candidate_sampler
from tensorlet.api.random.draws import Algorithm as Algorithm
from tensorlet.api.random.draws import categorical as categorical
from tensorlet.api.random.draws import fold_in as fold_in
from tensorlet.api.random.draws import gamma as gamma
from tensorlet.api.random.draws import multinomial as multinomial
from tensorlet.api.random.draws import normal as normal
from tensorlet.api.random.draws import legacy_poisson as _poisson
from tensorlet.api.random.draws import shuffle as shuffle
from tensorlet.api.random.draws import split as split
from tensorlet.api.random.draws import stateless_binomial as stateless_binomial
from tensorlet.api.random.draws import stateless_categorical as stateless_categorical
from tensorlet.api.random.draws import stateless_gamma as stateless_gamma
from tensorlet.api.random.draws import stateless_multinomial as stateless_multinomial
from tensorlet.api.random.draws import stateless_normal as stateless_normal
from tensorlet.api.random.draws import stateless_parameterized_truncated_normal as stateless_parameterized_truncated_normal
from tensorlet.api.random.draws import stateless_poisson as stateless_poisson
from tensorlet.api.random.draws import stateless_truncated_normal as stateless_truncated_normal
from tensorlet.api.random.draws import stateless_uniform as stateless_uniform
from tensorlet.api.random.draws import truncated_normal as truncated_normal
from tensorlet.api.random.draws import uniform as uniform
from tensorlet.api.random.generator import Generator as Generator
from tensorlet.api.random.generator import create_rng_state as create_rng_state
from tensorlet.api.random.generator import get_global_generator as get_global_generator
from tensorlet.api.random.generator import set_global_generator as set_global_generator
from tensorlet.runtime.seeds import get_seed as get_seed
from tensorlet.runtime.seeds import set_seed as _set_random_seed

poisson = _poisson
set_random_seed = _set_random_seed
