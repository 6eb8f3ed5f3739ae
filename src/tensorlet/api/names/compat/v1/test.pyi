from tensorlet.api.devices import gpu_device_name as gpu_device_name
from tensorlet.api.devices import is_gpu_available as is_gpu_available
from tensorlet.api.testing import TestCase as TestCase
from tensorlet.api.testing import is_built_with_cuda as is_built_with_cuda
from tensorlet.api.testing import is_built_with_gpu_support as is_built_with_gpu_support
from tensorlet.api.testing import is_built_with_rocm as is_built_with_rocm
from tensorlet.api.testing import is_built_with_xla as is_built_with_xla
from tensorlet.api.testing import main as main
