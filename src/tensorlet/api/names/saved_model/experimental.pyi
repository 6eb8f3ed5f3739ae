from tensorlet.saving.options import VariablePolicy as VariablePolicy
from tensorlet.saving.trackable import TrackableResource as TrackableResource
