from tensorlet.api.text.lookup import DenseHashTable as DenseHashTable
from tensorlet.api.text.lookup import MutableHashTable as MutableHashTable
