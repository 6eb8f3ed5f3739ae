from tensorlet.saving.exporting.writer import save as save
from tensorlet.saving.trackable import TrackableResource as TrackableResource
