"""A real server on loopback, in a thread of this process."""

import inspect
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from threading import Event, Semaphore, Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr import load
from recbole_guesr.cli import main
from recbole_guesr.cli import serve as command
from recbole_guesr.server import listening
from recbole_guesr.server.bodies import LIMITS, MOST_BYTES, Recommend, Similar
from recbole_guesr.server.guard import TOKEN_VARIABLE
from recbole_guesr.server.watching import Watcher
from recbole_guesr.serving.recommender import Recommender

TOKEN = "a-long-secret"
ONE_USER = {"users": "u1"}


@contextmanager
def running(watcher, token=None):
    server = listening.create_server(watcher, token)
    with listening.listen("127.0.0.1", 0) as listener:
        thread = Thread(target=server.run, args=([listener],))
        port = listener.getsockname()[1]
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()


def ask(port, path, body=None, **headers):
    """The status and the reply. With no body it is a GET."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=200)) as connection:
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, headers)
        reply = connection.getresponse()
        is_json = reply.headers["content-type"] == "application/json"
        return reply.status, json.load(reply) if is_json else reply.read()


def first_line_after(port, unfinished):
    with socket.create_connection(("127.0.0.1", port), timeout=200) as client, client.makefile("rb") as reply:
        client.sendall(b"POST /recommend HTTP/1.1\r\nHost: localhost\r\n" + unfinished)
        return reply.readline().decode().strip()


def rows_of(table):
    return json.loads(json.dumps(table.to_dict("records")))


@pytest.fixture(scope="module")
def watcher(trained):
    return Watcher(trained("GUESR")[0])


@pytest.fixture(scope="module")
def port(watcher):
    with running(watcher) as port:
        yield port


@pytest.fixture(scope="module")
def guarded(watcher):
    with running(watcher, TOKEN) as port:
        yield port


@pytest.mark.parametrize("kind", [Recommend, Similar])
def test_a_body_takes_the_python_calls_arguments_and_defaults(kind):
    parameters = inspect.signature(getattr(Recommender, kind.method)).parameters
    python = {name: each.default for name, each in parameters.items() if name not in ("self", "warn")}
    fields = kind.model_fields.items()
    assert {
        name: inspect.Parameter.empty if each.is_required() else each.default for name, each in fields
    } == python


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/recommend", ONE_USER),
        ("/recommend", {"users": ["u1", "odd"], "k": 3, "exclude": {"u1": ["i1"]}, "at": "2030-01-01"}),
        ("/recommend", {"users": "u1", "history": ["i3"], "explain": True, "details": True}),
        ("/recommend", {"history": {"ann": [7, "Zoë"], "bo": ["i2"]}, "allow": ["=1+1", 'a,"b', "007"]}),
        ("/recommend", {"history": ["i1", "i2"], "exclude_seen": False, "k": 1000}),
        ("/recommend", {"users": []}),
        ("/similar", {"items": ["i1", 7], "k": 2}),
    ],
)
def test_rows_equal_the_python_calls(trained, port, path, body):
    model = load(trained("GUESR")[0])
    call = model.similar_items if path == "/similar" else model.recommend
    assert ask(port, path, body) == (200, {"rows": rows_of(call(**body))})


def test_ids_that_were_numbers_stay_whole_numbers(shop):
    body = {"users": [3, 4], "k": 1, "categories": "Toys"}
    with running(Watcher(Path(shop.path))) as port:
        for asked in (body, body | {"details": True}):
            expected = load(shop.path).recommend(**asked).to_dict("records")
            assert json.dumps(ask(port, "/recommend", asked)[1]["rows"]) == json.dumps(expected)


def test_unknown_ids_are_named_in_the_reply_and_nowhere_else(port, caplog, capfd):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        status, reply = ask(port, "/recommend", {"users": ["u1", "stranger"], "k": 1, "exclude": ["gone"]})
    assert status == 200
    assert [row["query"] for row in reply["rows"]] == ["u1", "stranger"]
    assert {each["kind"]: each["ids"] for each in reply["warnings"]} == {
        "unknown_users": ["stranger"],
        "unknown_items": ["gone"],
    }
    assert (warned, caplog.text, *capfd.readouterr()) == ([], "", "", "")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "The body should be a JSON object. Invalid JSON: EOF"),
        (b"[1]", "The body should be a JSON object."),
        (b'{"users": "\xff"}', "Invalid JSON"),
        (b'{"users": ' + b"[" * 100_000, "Invalid JSON: recursion limit"),
        ({}, "users"),
        ({"user": "u1"}, "Unknown argument 'user'. Did you mean 'users'?"),
        ({"users": [1.5]}, "users holds 1.5, but an id is text or a whole number."),
        (ONE_USER | {"k": "5"}, "k: Input should be a valid integer."),
        (ONE_USER | {"exclude_seen": "false"}, "exclude_seen: Input should be a valid boolean."),
        (ONE_USER | {"at": "soon"}, "at=soon is not a date"),
        (ONE_USER | {"at": 10**400}, "at"),
        (ONE_USER | {"k": 1001}, "k: Input should be less than or equal to 1000."),
        ({"users": ["u1"] * 1001}, "The batch has 1,001 queries, and the limit is 1,000."),
        ({"history": [["i1"]] * 1001}, "The batch has 1,001 queries"),
        ({"history": dict.fromkeys(range(1001), "i1")}, "The batch has 1,001 queries"),
        ({"history": ["i1"] * 10_001}, "A history has 10,001 items, and the limit is 10,000."),
        ({"history": [[], ["i1"] * 10_001]}, "A history has 10,001 items"),
        (ONE_USER | {"history": {"u1": ["i1"] * 10_001}}, "A history has 10,001 items"),
        ({"users": ["u1"] * 101, "k": 1000}, "come to 101,000 rows, and the limit is 100,000."),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause(port, body, cause):
    status, reply = ask(port, "/recommend", body)
    assert status == 422
    assert cause in reply["detail"]


def test_a_request_at_each_limit_is_answered(port):
    assert len(ask(port, "/recommend", {"users": ["u1"] * 1000, "k": 1})[1]["rows"]) == 1000
    assert len(ask(port, "/recommend", {"history": ["i1"] * 10_000})[1]["rows"]) == 10
    assert ask(port, "/recommend", json.dumps(ONE_USER).ljust(MOST_BYTES))[0] == 200
    assert ask(port, "/similar", {"items": ["i1"] * 1001})[0] == 422


def test_a_body_from_a_file_may_start_with_a_byte_order_mark(port):
    saved = json.dumps(ONE_USER).encode("utf-8-sig") + b"\r\n"
    assert ask(port, "/recommend", saved) == ask(port, "/recommend", ONE_USER)


def test_arguments_in_the_url_are_not_silently_dropped(port):
    assert ask(port, "/recommend?k=3", ONE_USER) == (
        422,
        {"detail": "Give the arguments in the JSON body, and none in the URL."},
    )


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["u1", "i1", "", "0"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["u1", "0"]), inner)
)


@given(VALUES)
def test_no_json_value_fails_the_server(port, value):
    for path, kind, usual in (("/recommend", Recommend, ONE_USER), ("/similar", Similar, {"items": "i1"})):
        assert {ask(port, path, usual | {name: value})[0] for name in kind.model_fields} <= {200, 422}
    assert ask(port, "/recommend", {"history": value})[0] in (200, 422)


@pytest.mark.parametrize(
    ("unfinished", "status"),
    [
        (b"Content-Length: %d\r\n\r\n" % (MOST_BYTES + 1), "413"),
        (b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % 2**30 + b" " * (MOST_BYTES + 1), "413"),
        (b"Padding: " + b"x" * 100_000, "400"),
    ],
    ids=["stated", "chunked", "header"],
)
def test_too_much_is_refused_before_its_end(port, unfinished, status):
    assert first_line_after(port, unfinished).split()[1] == status


def test_a_client_that_offers_http_2_as_javas_does_is_answered(port, caplog):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert ask(port, "/recommend", ONE_USER, **offer) == ask(port, "/recommend", ONE_USER)
    assert caplog.text == ""


@pytest.mark.parametrize("first", [{"users": ["u1", "u2"]}, ONE_USER | {"explain": True}])
def test_a_slow_request_and_one_that_waits_for_it_hold_up_no_other(port, watcher, monkeypatch, first):
    started, answered, real = Semaphore(0), Event(), watcher.served.model.giving_rows().recommend

    def slow(**arguments):
        started.release()
        assert answered.wait(200)
        return real(**arguments)

    monkeypatch.setattr(watcher.served.model, "recommend", slow)
    with ThreadPoolExecutor() as pool:
        waiting = []
        for body in (first, ONE_USER):
            waiting.append(pool.submit(ask, port, "/recommend", body))
            assert started.acquire(timeout=200)
        assert ask(port, "/health")[0] == 200
        answered.set()
        assert [each.result()[0] for each in waiting] == [200, 200]


def test_no_request_is_dropped_while_the_file_is_damaged_and_replaced(trained):
    files = [trained(name)[0] for name in ("GUESR", "GUESR:no-evidence")]
    first, second = ((200, {"rows": rows_of(load(file).recommend("u1"))}) for file in files)
    live = shutil.copy(files[0], Path("model.pth"))
    watcher, deadline = Watcher(live), time.monotonic() + 400

    def until_the_swap():
        count = 0
        while (reply := ask(port, "/recommend", ONE_USER)) == first and time.monotonic() < deadline:
            count += 1
        return count > 0, reply

    with running(watcher) as port, watcher.watching(), ThreadPoolExecutor() as pool:
        clients = [pool.submit(until_the_swap) for _ in range(3)]
        live.write_bytes(b"half a file")
        while not ask(port, "/health")[1]["stale"]:
            assert time.monotonic() < deadline
        shutil.copy(files[1], live)
        assert [each.result() for each in clients] == [(True, second)] * 3


def test_a_failure_is_logged_without_the_requests_ids(port, watcher, monkeypatch, caplog):
    def fail(history, **_):
        raise KeyError(history)

    monkeypatch.setattr(watcher.served.model, "recommend", fail)
    status, reply = ask(port, "/recommend", {"history": ["private"]})
    assert (status, reply) == (500, {"detail": "The request failed. The server's log says where."})
    assert "raised KeyError" in caplog.text
    assert "in fail" in caplog.text
    assert "private" not in caplog.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "shop.example"}, 403),
        ({"Host": "127.0.0.1.shop.example"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "https://shop.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_token_only_loopback_names_are_answered(port, headers, status):
    assert ask(port, "/recommend", ONE_USER, **headers)[0] == status


@pytest.mark.parametrize(
    "given", ["", "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", TOKEN, "Bearer é"]
)
def test_lists_need_the_token(guarded, given):
    assert ask(guarded, "/recommend", ONE_USER, Authorization=given)[0] == 401
    assert ask(guarded, "/similar", {"items": "i1"}, Authorization=given)[0] == 401


def test_the_token_admits_any_host_and_health_needs_none(guarded, trained):
    assert (
        ask(guarded, "/recommend", ONE_USER, Authorization=f"bearer {TOKEN}", Host="shop.example")[0] == 200
    )
    assert first_line_after(guarded, b"Content-Length: 9\r\n\r\n") == "HTTP/1.1 401 Unauthorized"
    health = {"status": "ok", "model": 1, "file": trained("GUESR")[0].name, "stale": False}
    assert ask(guarded, "/health") == (200, health)


def test_docs_describe_the_bodies_and_come_from_this_server(guarded):
    assert ask(guarded, "/")[0] == 307
    links = re.findall(r'(?:src|href)="([^"]*)"', ask(guarded, "/docs")[1].decode())
    assert [link[0] for link in links] == ["/"] * 3
    assert [ask(guarded, link)[0] for link in links] == [200] * 3
    schema = ask(guarded, "/openapi.json")[1]
    route = schema["paths"]["/recommend"]["post"]
    described = route["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert {name for name, each in described.items() if each["description"]} == set(Recommend.model_fields)
    assert list(route["security"][0]) == list(schema["components"]["securitySchemes"])
    assert LIMITS in " ".join(
        (Path(__file__).parents[2] / "docs/guides/http.md").read_text(encoding="utf-8").split()
    )


@pytest.mark.parametrize("token", ["", " \n"])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "shop.example", "localhost.shop.example"])
def test_another_address_without_a_token_is_refused_before_any_socket(host, token, monkeypatch, capsys):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    monkeypatch.setattr(listening, "listen", lambda *_: pytest.fail("it went on to listen"))
    assert main(["serve", "model.pth", f"--host={host}"]) == 2
    assert f"Set {TOKEN_VARIABLE} to a long secret" in capsys.readouterr().err


def test_a_token_from_a_file_loses_its_newline(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, f"{TOKEN}\n")
    assert listening.read_token("0.0.0.0") == TOKEN


def test_a_busy_port_a_missing_file_and_a_missing_extra_are_named(port, monkeypatch, capsys):
    assert main(["serve", "model.pth", f"--port={port}"]) == 2
    assert main(["serve", "model.pth", "--port=0"]) == 2
    monkeypatch.setattr(command, "find_spec", lambda name: name != "uvicorn")
    assert main(["serve", "model.pth"]) == 2
    busy, missing, extra = capsys.readouterr().err.splitlines()
    assert re.fullmatch(rf"error: Cannot listen on 127.0.0.1, port {port}: .*\. Choose another --port.", busy)
    assert "Cannot read the model file model.pth" in missing
    assert extra.endswith('needs uvicorn. In a clone of recbole-guesr, run: pip install ".[serve]"')


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_the_command_listens_on_loopback_swaps_stops_and_logs_no_id(trained, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as here, so that the scores round alike
    Path("model.pth").write_bytes(trained("GUESR:no-evidence")[0].read_bytes())
    arguments = [sys.executable, "-m", "recbole_guesr", "serve", "model.pth", "--port=0"]
    # A shell's background job ignores Ctrl-C, and so would its children.
    heeds = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(arguments, preexec_fn=heeds, **output) as server:
        try:
            port = int(
                re.search(r"Serving model.pth at http://127.0.0.1:(\d+),", server.stdout.readline())[1]
            )
            assert ask(port, "/recommend", ONE_USER)[0] == 401
            Path("model.pth").write_bytes(trained("GUESR")[0].read_bytes())
            assert server.stdout.readline().endswith(" Now serving model.pth, as model 2.\n")
            reply = ask(port, "/recommend", {"users": ["u1", "new"]}, Authorization=f"Bearer {TOKEN}")[1]
            assert reply["rows"] == rows_of(load("model.pth").recommend(["u1", "new"], warn=id))
            signed = partial(ask, port, Authorization=f"Bearer {TOKEN}")
            assert signed("/recommend", {"history": ["i1", "gone"]})[0] == 200
            assert signed("/recommend?history=i1", {"history": ["i1"]})[0] == 422
            assert signed("/similar", {"items": "gone"})[0] == 422
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.stdout.read(), server.wait()) == ("Interrupted.\n", 130)
