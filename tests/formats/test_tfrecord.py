import random

import pytest
import tensorflow

import tensorlet as tf
from tensorlet.formats import tfrecord

RECORDS = [b"first", b"", b"\0" * 300, bytes(range(256))]
COMPRESSIONS = pytest.mark.parametrize("compression", tfrecord.COMPRESSIONS)


def write(library, path, compression, records):
    with library.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
            writer.flush()


@COMPRESSIONS
@pytest.mark.parametrize("writer, reader", [(tensorflow, tf), (tf, tensorflow)], ids=["read", "write"])
@pytest.mark.parametrize("records", [[], [*RECORDS, b"large" * 500_000]], ids=["empty", "full"])
def test_both_ways(tmp_path, writer, reader, compression, records):
    write(writer, tmp_path / "r", compression, records)
    assert list(reader.compat.v1.io.tf_record_iterator(str(tmp_path / "r"), compression)) == records
    assert list(tfrecord.read_records(tmp_path / "r")) == records


@COMPRESSIONS
def test_damage_never_gives_a_wrong_record(compression):
    write(tf, "ram://records", compression, RECORDS)
    original, generator = tf.io.gfile.GFile("ram://records", "rb").read(), random.Random(0)
    refused = 0
    for _ in range(600):
        data, got = bytearray(original), []
        start = generator.randrange(len(data))
        data[start : start + generator.choice([1, 9999])] = generator.randbytes(1)
        tf.io.write_file("ram://records", bytes(data))
        try:
            got.extend(tfrecord.read_records("ram://records", compression))
            assert got == RECORDS
        except tf.errors.DataLossError:
            refused += 1
            assert got == RECORDS[: len(got)]
    assert refused > 500


def test_misuse(tmp_path):
    with pytest.raises(tf.errors.NotFoundError):
        tf.compat.v1.io.tf_record_iterator(tmp_path / "absent")
    with pytest.raises(ValueError, match="GZIP"):
        tf.io.TFRecordWriter(tmp_path / "r", "gz")
    writer = tf.io.TFRecordWriter(tmp_path / "r", tf.io.TFRecordOptions("GZIP", compression_level=1))
    writer.close()
    with pytest.raises(tf.errors.FailedPreconditionError):
        writer.write(b"late")
    with pytest.raises(tf.errors.DataLossError, match="compression"):
        list(tf.compat.v1.io.tf_record_iterator(tmp_path / "r"))
