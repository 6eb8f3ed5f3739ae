from tensorlet.api.files import TFRecordCompressionType as TFRecordCompressionType
from tensorlet.api.files import TFRecordOptions as TFRecordOptions
from tensorlet.api.files import TFRecordWriter as TFRecordWriter
from tensorlet.api.files import tf_record_iterator as tf_record_iterator
