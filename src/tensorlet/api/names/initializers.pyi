from tensorlet.api.random.initializers import Constant as Constant
from tensorlet.api.random.initializers import GlorotNormal as GlorotNormal
from tensorlet.api.random.initializers import GlorotUniform as GlorotUniform
from tensorlet.api.random.initializers import HeNormal as HeNormal
from tensorlet.api.random.initializers import HeUniform as HeUniform
from tensorlet.api.random.initializers import Identity as Identity
from tensorlet.api.random.initializers import Initializer as Initializer
from tensorlet.api.random.initializers import LecunNormal as LecunNormal
from tensorlet.api.random.initializers import LecunUniform as LecunUniform
from tensorlet.api.random.initializers import Ones as Ones
from tensorlet.api.random.initializers import Orthogonal as Orthogonal
from tensorlet.api.random.initializers import RandomNormal as RandomNormal
from tensorlet.api.random.initializers import RandomUniform as RandomUniform
from tensorlet.api.random.initializers import TruncatedNormal as TruncatedNormal
from tensorlet.api.random.initializers import VarianceScaling as VarianceScaling
from tensorlet.api.random.initializers import Zeros as Zeros
from tensorlet.api.random.initializers import Constant as _constant
from tensorlet.api.random.initializers import get as get
from tensorlet.api.random.initializers import GlorotNormal as _glorot_normal
from tensorlet.api.random.initializers import GlorotUniform as _glorot_uniform
from tensorlet.api.random.initializers import HeNormal as _he_normal
from tensorlet.api.random.initializers import HeUniform as _he_uniform
from tensorlet.api.random.initializers import Identity as _identity
from tensorlet.api.random.initializers import LecunNormal as _lecun_normal
from tensorlet.api.random.initializers import LecunUniform as _lecun_uniform
from tensorlet.api.random.initializers import Ones as _ones
from tensorlet.api.random.initializers import Orthogonal as _orthogonal
from tensorlet.api.random.initializers import RandomNormal as _random_normal
from tensorlet.api.random.initializers import RandomUniform as _random_uniform
from tensorlet.api.random.initializers import TruncatedNormal as _truncated_normal
from tensorlet.api.random.initializers import VarianceScaling as _variance_scaling
from tensorlet.api.random.initializers import Zeros as _zeros

constant = _constant
glorot_normal = _glorot_normal
glorot_uniform = _glorot_uniform
he_normal = _he_normal
he_uniform = _he_uniform
identity = _identity
lecun_normal = _lecun_normal
lecun_uniform = _lecun_uniform
ones = _ones
orthogonal = _orthogonal
random_normal = _random_normal
random_uniform = _random_uniform
truncated_normal = _truncated_normal
variance_scaling = _variance_scaling
zeros = _zeros
