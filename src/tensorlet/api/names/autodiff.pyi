from tensorlet.transforms.gradients.forward_mode import ForwardAccumulator as ForwardAccumulator
from tensorlet.transforms.gradients.tape import GradientTape as GradientTape
