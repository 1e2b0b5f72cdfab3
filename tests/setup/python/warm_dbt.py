"""Spares the tests' hundreds of calls of dbt the seconds that importing it and its macros takes.

`python -m warm_dbt SOCKET [ADAPTER...]` imports dbt once. A `dbt` that starts hands over its
arguments, environment and pipes, and waits while a fork runs the real script in its place.
"""

import json
import os
import socket
import sys


def hand_over(address):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2])
        call = {"argv": sys.argv, "path": sys.path, "cwd": os.getcwd(), "env": dict(os.environ)}
        call["code"] = sys.orig_argv[2] if sys.argv[0] == "-c" else None
        server.sendall(json.dumps(call).encode() + b"\n")
        os._exit(int(server.recv(16)))


def become_dbt(client):
    import runpy
    import time

    for number, pipe in enumerate(socket.recv_fds(client, 1, 3)[1]):
        os.dup2(pipe, number)
        os.close(pipe)
    call = json.loads(client.makefile().readline())
    sys.argv, sys.path[:] = call["argv"], call["path"]
    os.chdir(call["cwd"])
    os.environ.clear()
    os.environ.update(call["env"])
    time.tzset()
    # dbt 1.12 reads `.env` as it is imported.
    main = sys.modules["dbt.cli.main"]
    if hasattr(main, "load_dotenv"):
        main.load_dotenv(main.find_dotenv(usecwd=True))
    if call["code"]:
        exec(call["code"], {"__name__": "__main__"})
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


def parse_macros(folder):
    """Fills the caches that dbt has for its own tests, which are keyed by a macro's text."""
    import pathlib

    from dbt.clients import jinja_static
    from dbt_common.clients import jinja

    # dbt's switch for them would also fix the list of plugins, which differs between calls.
    jinja.test_caching_enabled = jinja_static.test_caching_enabled = lambda: True
    kinds = {"macro", "materialization", "test", "data_test"}
    for path in pathlib.Path(folder).rglob("*.sql"):
        for block in jinja.extract_toplevel_blocks(path.read_text().strip(), kinds, False):
            parsed = jinja.parse(block.full_block)
            parsed._dbt_cached_calls = tuple(parsed.find_all(jinja.jinja2.nodes.Call))
            jinja_static._TESTING_MACRO_CACHE[block.full_block] = parsed


def prepare(adapters):
    """Does once what every call would do alike."""
    import importlib

    from dbt.contracts import project
    from dbt.contracts.graph import model_config, nodes, unparsed
    from dbt.include import global_project

    plugins = [importlib.import_module(f"dbt.adapters.{name}").Plugin for name in adapters]
    for folder in [global_project.PACKAGE_PATH, *(plugin.include_path for plugin in plugins)]:
        parse_macros(folder)
    validated = [
        *(project.ProjectFlags, project.Project, project.PackageConfig, project.Configuration),
        *(nodes.ModelNode, nodes.GenericTestNode, model_config.ModelConfig),
        *(unparsed.UnparsedSourceDefinition, unparsed.UnparsedModelUpdate),
        *(plugin.credentials for plugin in plugins if hasattr(plugin.credentials, "json_schema")),
    ]
    for kind in validated:
        kind.json_schema()


def serve(address, *adapters):
    import gc
    import signal

    import dbt.cli.main
    import dbt.task.build  # noqa: F401

    prepare(adapters)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    while True:
        client, _ = server.accept()
        if not os.fork():
            break
        client.close()
    # The caller is answered only once dbt has ended, and so has let go of its files.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if child := os.fork():
        client.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    become_dbt(client)


if __name__ == "__main__":
    serve(*sys.argv[1:])
