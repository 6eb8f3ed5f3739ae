from . import experimental as experimental
from tensorlet.api.text.lookup import KeyValueTensorInitializer as KeyValueTensorInitializer
from tensorlet.api.text.lookup import StaticHashTable as StaticHashTable
from tensorlet.api.text.lookup import StaticVocabularyTable as StaticVocabularyTable
from tensorlet.api.text.lookup import TextFileIndex as TextFileIndex
from tensorlet.api.text.lookup import TextFileInitializer as TextFileInitializer
