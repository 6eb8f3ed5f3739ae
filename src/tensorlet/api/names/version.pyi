from tensorlet.api.versions import COMPILER_VERSION as COMPILER_VERSION
from tensorlet.api.versions import GIT_VERSION as GIT_VERSION
from tensorlet.api.versions import GRAPH_DEF_VERSION as GRAPH_DEF_VERSION
from tensorlet.api.versions import GRAPH_DEF_VERSION_MIN_CONSUMER as GRAPH_DEF_VERSION_MIN_CONSUMER
from tensorlet.api.versions import GRAPH_DEF_VERSION_MIN_PRODUCER as GRAPH_DEF_VERSION_MIN_PRODUCER
from tensorlet.api.versions import VERSION as VERSION
