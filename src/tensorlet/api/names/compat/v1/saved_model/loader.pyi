from tensorlet.saving.layout import contains_saved_model as _maybe_saved_model_directory
from tensorlet.saving.v1.saved_model import load as load

maybe_saved_model_directory = _maybe_saved_model_directory
