from . import experimental as experimental
from tensorlet.saving.trackable import Asset as Asset
