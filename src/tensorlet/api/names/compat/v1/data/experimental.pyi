from tensorlet.core.specs import TypeSpec as _Structure

Structure = _Structure
