from tensorlet.saving.exporting import save as save
from tensorlet.saving.trackable import TrackableResource as TrackableResource
