from tensorlet.api.devices import async_clear_error as async_clear_error
from tensorlet.api.devices import async_scope as async_scope
