from tensorlet.saving.trackable import TrackableResource as TrackableResource
