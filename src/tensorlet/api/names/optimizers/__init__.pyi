from . import schedules as schedules
from tensorlet.api.optimizers.base import Optimizer as Optimizer
from tensorlet.api.optimizers.rules import Adagrad as Adagrad
from tensorlet.api.optimizers.rules import Adam as Adam
from tensorlet.api.optimizers.rules import AdamW as AdamW
from tensorlet.api.optimizers.rules import RMSprop as RMSprop
from tensorlet.api.optimizers.rules import SGD as SGD
