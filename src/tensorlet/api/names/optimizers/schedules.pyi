from tensorlet.api.optimizers.schedules import CosineDecay as CosineDecay
from tensorlet.api.optimizers.schedules import ExponentialDecay as ExponentialDecay
from tensorlet.api.optimizers.schedules import LearningRateSchedule as LearningRateSchedule
from tensorlet.api.optimizers.schedules import PiecewiseConstantDecay as PiecewiseConstantDecay
from tensorlet.api.optimizers.schedules import PolynomialDecay as PolynomialDecay
