from tensorlet.transforms.forward_mode import ForwardAccumulator as ForwardAccumulator
from tensorlet.transforms.tape import GradientTape as GradientTape
