"""The errors of remote stores' clients arrive as `tf.errors`."""

import fsspec
import pytest
from botocore import exceptions

import tensorlet as tf


@pytest.mark.parametrize(
    ("raised", "wanted"),
    [
        (exceptions.EndpointConnectionError(endpoint_url="nowhere"), tf.errors.UnavailableError),
        (exceptions.NoCredentialsError(), tf.errors.UnauthenticatedError),
        (KeyError("a fault in the filesystem itself"), KeyError),
    ],
)
def test_client_error(raised, wanted, monkeypatch):
    def fail(*args, **kwargs):
        raise raised

    monkeypatch.setattr(fsspec.get_filesystem_class("memory"), "info", fail)
    with pytest.raises(wanted):
        tf.io.gfile.stat("memory://folder/file")
