from tensorlet.api.devices import gpu_device_name as gpu_device_name
from tensorlet.api.devices import is_gpu_available as is_gpu_available
