from tensorlet.saving.layout import GPU as GPU
from tensorlet.saving.layout import SERVING as SERVING
from tensorlet.saving.layout import TPU as TPU
from tensorlet.saving.layout import TRAINING as TRAINING
