"""`tensorlet worker`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from tensorlet.cli.arguments import Option


def _read_jobs(entries: list[str]) -> dict[str, list[str]]:
    jobs: dict[str, list[str]] = {}
    for entry in entries:
        job, _, addresses = entry.rpartition("=")
        jobs.setdefault(job or "worker", []).extend(address.strip() for address in addresses.split(","))
    return jobs


def worker(
    cluster: Annotated[
        list[str] | None,
        Option(
            metavar="[JOB=]HOST:PORT,...", help="A job's addresses, in task order. Otherwise from TF_CONFIG."
        ),
    ] = None,
    job: Annotated[str | None, Option(help="This task's job, if the cluster has several.")] = None,
    task: Annotated[int | None, Option(help="This task's index, if its job has several.")] = None,
    cpus: Annotated[int, Option(min=1, help="How many logical CPUs to offer.")] = 1,
    tls: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Mutual TLS, with the folder's ca.pem, cert.pem and key.pem."),
    ] = None,
    token_file: Annotated[Path | None, Option(help="A file with the secret that callers must give.")] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Listen beyond loopback with no TLS and no token.")
    ] = False,
    allow_read: Annotated[list[Path] | None, Option(metavar="FOLDER", help="Let callers read here.")] = None,
    allow_write: Annotated[
        list[Path] | None, Option(metavar="FOLDER", help="Let callers read and write here.")
    ] = None,
    max_message_bytes: Annotated[int | None, Option(help="The largest message, if less than 2 GiB.")] = None,
    max_contexts: Annotated[int | None, Option(help="The most clients at once, if not 256.")] = None,
) -> None:
    """Serve one task of a cluster, until SIGTERM or Ctrl-C."""
    from tensorlet.api.clusters import Server
    from tensorlet.cluster import settings
    from tensorlet.cluster.resolvers import TFConfigClusterResolver
    from tensorlet.formats import protos

    given = {
        "tls": tls,
        "token": token_file and token_file.read_text(),
        "insecure": insecure or None,
        "allow_read": allow_read or None,
        "allow_write": allow_write or None,
        "max_message_bytes": max_message_bytes,
        "max_contexts": max_contexts,
    }
    settings.configure_cluster(**{name: value for name, value in given.items() if value is not None})
    resolver = TFConfigClusterResolver(job, task)
    if not (jobs := _read_jobs(cluster) if cluster else resolver.cluster_spec().as_dict()):
        raise ValueError("Give the cluster with --cluster HOST:PORT,HOST:PORT, or set TF_CONFIG.")
    if not cluster:
        job, task = resolver.task_type, resolver.task_id
    if job is None and len(jobs) > 1:
        raise ValueError(f"Say with --job which of the jobs this task is in: {', '.join(jobs)}.")
    if task is None and len(jobs.get(job or next(iter(jobs)), ())) > 1:
        raise ValueError("Say with --task which of the job's addresses is this task's, counting from 0.")
    server = Server(jobs, job, task, config=protos.ConfigProto(device_count={"CPU": cpus}))._server
    with server.stopping_on_sigterm():
        print(f"{server.task} is serving at {server.address}", flush=True)
        server.join()
