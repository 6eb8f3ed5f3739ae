from tensorlet.core.nest import assert_same_structure as assert_same_structure
from tensorlet.core.nest import flatten as flatten
from tensorlet.core.nest import is_nested as is_nested
from tensorlet.core.nest import map_structure as map_structure
from tensorlet.core.nest import pack_sequence_as as pack_sequence_as
