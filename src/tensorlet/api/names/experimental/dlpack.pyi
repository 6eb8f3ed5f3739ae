from tensorlet.runtime.dlpack import from_dlpack as from_dlpack
from tensorlet.runtime.dlpack import to_dlpack as to_dlpack
