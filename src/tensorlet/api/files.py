"""`tf.io`: whole files, serialized tensors and graphs, and TFRecord files."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any, Self

from tensorlet.api.text_types import as_bytes, path_to_str
from tensorlet.core.registry import raw
from tensorlet.files import access, paths
from tensorlet.files.paths import PathLike
from tensorlet.formats import tfrecord


def read_file(filename: Any, name: str | None = None) -> Any:
    """A file's contents as a string scalar."""
    return raw.ReadFile(path_to_str(filename), name=name)


def write_file(filename: Any, contents: Any, name: str | None = None) -> Any:
    """Writes a string scalar to a file, making its directory if need be."""
    return raw.WriteFile(path_to_str(filename), contents, name=name)


def matching_files(pattern: Any, name: str | None = None) -> Any:
    """The sorted paths that match a pattern, or a vector of them."""
    return raw.MatchingFiles(path_to_str(pattern), name=name)


def serialize_tensor(tensor: Any, name: str | None = None) -> Any:
    """A tensor as a serialized `TensorProto`."""
    return raw.SerializeTensor(tensor, name=name)


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Any:
    """The tensor in a serialized `TensorProto`."""
    return raw.ParseTensor(serialized, out_type=out_type, name=name)


def write_graph(graph_or_graph_def: Any, logdir: PathLike, name: PathLike, as_text: bool = True) -> str:
    """Writes a graph or a proto to a file in `logdir`, and returns the file's path."""
    from tensorlet.formats import protos
    from tensorlet.graph import exporting, ir

    proto = graph_or_graph_def
    if isinstance(proto, ir.Graph):
        proto = exporting.graph_to_proto(proto)
    access.make_directories(logdir)
    path = paths.join(logdir, name)
    access.write_bytes(
        path, protos.to_text(proto).encode() if as_text else proto.SerializeToString(deterministic=True)
    )
    return path


class TFRecordCompressionType:
    """The numbers by which TensorFlow 1 named the compressions."""

    NONE, ZLIB, GZIP = range(3)


class TFRecordOptions:
    """How a TFRecord file is compressed. Flushing and buffer sizes cannot change its records, and go unused."""

    def __init__(
        self,
        compression_type: Any = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        if compression_method not in (None, zlib.DEFLATED):
            raise ValueError(f"zlib's only compression method is {zlib.DEFLATED}, not {compression_method}.")
        self.compression_type, self.flush_mode = compression_type, flush_mode
        self.input_buffer_size, self.output_buffer_size = input_buffer_size, output_buffer_size
        self.window_bits, self.compression_level = window_bits, compression_level
        self.compression_method, self.mem_level = compression_method, mem_level
        self.compression_strategy = compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """The name of a compression, from options, a number or a name. No compression is the empty name."""
        if isinstance(options, TFRecordOptions):
            options = options.compression_type
        if not options or options in tfrecord.COMPRESSIONS:
            return options or ""
        if options in (TFRecordCompressionType.ZLIB, TFRecordCompressionType.GZIP):
            return tfrecord.COMPRESSIONS[options]
        raise ValueError(
            f"Not a valid compression_type: {options!r}. The choices are {tfrecord.COMPRESSIONS}."
        )


class TFRecordWriter:
    """Writes records to a TFRecord file."""

    def __init__(self, path: PathLike, options: Any = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        settings = {
            "level": options.compression_level,
            "window_bits": options.window_bits,
            "memory_level": options.mem_level,
            "strategy": options.compression_strategy,
        }
        self._writer = tfrecord.RecordWriter(
            path,
            options.get_compression_type_string(options),
            **{key: value for key, value in settings.items() if value is not None},
        )

    def write(self, record: bytes | str) -> None:
        """Appends a record."""
        self._writer.write(as_bytes(record))

    def flush(self) -> None:
        """Makes the records so far readable."""
        self._writer.flush()

    def close(self) -> None:
        """Finishes the file."""
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def tf_record_iterator(path: PathLike, options: Any = None) -> Iterator[bytes]:
    """The records of a TFRecord file."""
    return tfrecord.read_records(path, TFRecordOptions.get_compression_type_string(options))
