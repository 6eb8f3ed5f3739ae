from tensorlet.api.optimizers.schedules import CosineDecay as CosineDecay
from tensorlet.api.optimizers.schedules import CosineDecayRestarts as CosineDecayRestarts
from tensorlet.api.optimizers.schedules import ExponentialDecay as ExponentialDecay
from tensorlet.api.optimizers.schedules import InverseTimeDecay as InverseTimeDecay
from tensorlet.api.optimizers.schedules import LearningRateSchedule as LearningRateSchedule
from tensorlet.api.optimizers.schedules import PiecewiseConstantDecay as PiecewiseConstantDecay
from tensorlet.api.optimizers.schedules import PolynomialDecay as PolynomialDecay
