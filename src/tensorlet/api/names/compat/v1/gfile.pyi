from tensorlet.api.gfile import Copy as Copy
from tensorlet.api.gfile import DeleteRecursively as DeleteRecursively
from tensorlet.api.gfile import Exists as Exists
from tensorlet.api.gfile import GFile as _FastGFile
from tensorlet.api.gfile import GFile as GFile
from tensorlet.api.gfile import Glob as Glob
from tensorlet.api.gfile import IsDirectory as IsDirectory
from tensorlet.api.gfile import ListDirectory as ListDirectory
from tensorlet.api.gfile import MakeDirs as MakeDirs
from tensorlet.api.gfile import MkDir as MkDir
from tensorlet.api.gfile import GFile as _Open
from tensorlet.api.gfile import Remove as Remove
from tensorlet.api.gfile import Rename as Rename
from tensorlet.api.gfile import Stat as Stat
from tensorlet.api.gfile import Walk as Walk

FastGFile = _FastGFile
Open = _Open
