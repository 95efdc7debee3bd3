"""`pull`, `list`, `rm` and hf: names, against a hub on the loopback interface."""

import contextlib
import fcntl
import json
import os
import pty
import resource
import shutil
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from mock_hub import Q4, Q8, WEIGHTS, MockHub, blob_name, hub_fixture  # noqa: F401
from served import wait_until

CHECKPOINT = {"config.json": b"{}", "tokenizer.json": b"[]", "tokenizer_config.json": b""}
OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture
def cache(engine):
    return engine.home / ".cache/huggingface/hub/models--acme--model"


@pytest.fixture
def certificate(hub, tmp_path):
    """Lets the hub speak https too."""
    if not shutil.which("openssl"):
        pytest.skip("the openssl program is not installed")
    path = tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", path, "-keyout", tmp_path / "key.pem"], check=True, capture_output=True)
    hub.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    hub.tls.load_cert_chain(path, tmp_path / "key.pem")
    return path


def pull(engine, name="hf:acme/model", **options):
    return Path(engine("pull", name, **options).stdout.strip())


def listed(engine):
    return [model["name"] for model in engine.json("list")["models"]]


def fetched(hub):
    return sorted(name for name, _ in hub.downloads)


def named(*names):
    return {name: name.encode() for name in names}


def test_pull_writes_the_standard_layout(engine, hub, cache):
    path = cache / "snapshots" / hub.commit / Q4
    expected = {"name": "hf:acme/model:Q4_K_M", "path": str(path), "commit": hub.commit, "bytes": len(WEIGHTS)}
    assert engine.json("pull", "hf:acme/model") == expected
    assert path.read_bytes() == WEIGHTS
    assert os.readlink(path) == f"../../blobs/{blob_name(Q4, WEIGHTS)}"
    assert (cache / "refs/main").read_text() == hub.commit
    assert engine.json("list") == {"cache": str(cache.parent), "models": [expected]}


SPLIT = [f"Q6_K/m-Q6_K-0000{part}-of-00003.gguf" for part in (1, 2, 3)]


@pytest.mark.parametrize(
    ("files", "suffix", "expected"),
    [
        (["m.f16.gguf", "m.Q2_K.gguf", "m.Q8_0.gguf"], "", ["m.Q8_0.gguf"]),
        (["m-Q4_K.gguf", "m-Q4_K_M.gguf", "m-IQ4_K.gguf"], ":q4_k", ["m-Q4_K.gguf"]),
        (["m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf"], ":f16", ["m-F16.gguf"]),
        (["m-UD-Q4_K_XL.gguf", "m-Q8_0.gguf"], ":Q4_K_XL", ["m-UD-Q4_K_XL.gguf"]),
        (["m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf"], "", ["m-Q4_K_M.gguf"]),
        (["my modèle #1.gguf", "imatrix.gguf"], "", ["my modèle #1.gguf"]),
        (["a_q8_0.gguf", "b_q8_0.gguf"], ":b_q8_0.gguf", ["b_q8_0.gguf"]),
        ([*SPLIT, "m-Q8_0.gguf"], ":q6_k", SPLIT),
        ([*SPLIT[:2], "m-Q8_0.gguf"], "", ["m-Q8_0.gguf"]),
    ],
)
def test_a_quant_selects_its_files(engine, hub, files, suffix, expected):
    hub.files = named(*files)
    assert pull(engine, "hf:acme/model" + suffix).read_text() == expected[0]
    assert fetched(hub) == expected
    assert pull(engine, listed(engine)[0], env=OFFLINE).read_text() == expected[0]


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        ([Q4, Q8], "hf:acme/model:Q3_K", "has no Q3_K. It has Q4_K_M, Q8_0."),
        (["a-Q8_0.gguf", "b-Q8_0.gguf"], "hf:acme/model", "one of a-Q8_0, b-Q8_0"),
        (["config.json", "pytorch_model.bin"], "hf:acme/model", "neither a GGUF model nor"),
        ([], "hf:acme/absent", "Repository not found"),
        ([], "hf:../model", "does not name a model"),
        ([], "hf:acme/a/b", "does not name a model"),
        ([], "hf:acme/model:", "does not name a model"),
    ],
)
def test_a_wrong_name_is_explained(engine, hub, cache, files, name, message):
    hub.files = named(*files)
    assert message in engine("pull", name, status=2).stderr
    assert not cache.parent.exists()


def test_a_checkpoint_brings_only_what_runs(engine, hub):
    shards = named("model-1.safetensors", "model-2.safetensors")
    index = json.dumps({"weight_map": dict(zip("ab", shards, strict=True))}).encode()
    needed = CHECKPOINT | shards | {"model.safetensors.index.json": index}
    hub.files = needed | named("consolidated.safetensors", "pytorch_model.bin", "onnx/config.json", "README.md")
    folder = pull(engine)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == needed
    assert listed(engine) == ["hf:acme/model"]
    (folder / "model-2.safetensors").unlink()
    assert listed(engine) == []


def test_an_index_may_be_larger_than_other_json_files(engine, hub):
    index = json.dumps({"weight_map": {"a": "model-1.safetensors"}}).encode() + b" " * (8 << 20)
    hub.files = CHECKPOINT | named("model-1.safetensors") | {"model.safetensors.index.json": index}
    assert (pull(engine) / "model-1.safetensors").is_file()
    assert listed(engine) == ["hf:acme/model"]


def test_a_cached_model_runs_without_asking_the_hub(engine, hub, source_folder):
    hub.files = {Q4: (source_folder / "models/demo.gguf").read_bytes()}
    first = engine("tokenize", "hf:acme/model", "-p", "Once").stdout
    hub.requests.clear()
    assert engine("tokenize", "hf:acme/model", "-p", "Once").stdout == first
    assert engine("tokenize", "hf:acme/model:q4_k_m", "-p", "Once", env=OFFLINE).stdout == first
    assert "HF_HUB_OFFLINE" in engine("pull", "hf:acme/model:Q8_0", env=OFFLINE, status=2).stderr
    assert hub.requests == []


def test_pull_updates_and_keeps_what_did_not_change(engine, hub):
    pull(engine)
    pull(engine, "hf:acme/model:Q8_0")
    hub.files[Q4] = b"better"
    assert pull(engine).read_bytes() == b"better"
    assert pull(engine).read_bytes() == b"better"
    assert fetched(hub) == [Q4, Q4, Q8]
    assert listed(engine) == ["hf:acme/model:Q4_K_M", "hf:acme/model:Q8_0"]


@pytest.mark.parametrize(("resumes", "starts"), [(True, [0, 1000, 4000]), (False, [0, 0, 0])])
def test_a_broken_connection_is_taken_up_again(engine, hub, resumes, starts):
    hub.faults, hub.resumes = [1000, 3000], resumes
    assert pull(engine).read_bytes() == WEIGHTS
    assert [start for _, start in hub.downloads] == starts


def test_an_interrupted_download_resumes_in_the_next_run(engine, hub):
    hub.faults = [5000, 0]
    assert "again to resume" in engine("pull", "hf:acme/model", status=1).stderr
    assert listed(engine) == []
    assert pull(engine).read_bytes() == WEIGHTS
    assert hub.downloads[-1] == (Q4, 5000)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_download_whose_process_was_ended_resumes(engine, hub, cache, ending):
    hub.faults, hub.stalls = [5000], True
    with engine.start(
        "pull", "hf:acme/model", "-q", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_until(lambda: [path.stat().st_size for path in cache.glob("blobs/*")] == [5000])
        process.send_signal(ending)
    assert process.returncode == -ending and listed(engine) == []
    assert pull(engine).read_bytes() == WEIGHTS
    assert hub.downloads == [(Q4, 0), (Q4, 5000)]


def test_a_failed_write_is_explained_and_resumes(engine, hub):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    assert "cannot write" in engine("pull", "hf:acme/model", status=1, preexec_fn=limit_file_size).stderr
    assert pull(engine).read_bytes() == WEIGHTS
    assert hub.downloads[-1] == (Q4, 5000)


@pytest.mark.parametrize("files", [{Q4: WEIGHTS}, CHECKPOINT | named("model.safetensors")], ids=["sha256", "sha1"])
def test_a_corrupt_download_is_fetched_once_more(engine, hub, cache, files):
    hub.files, hub.faults = files, ["corrupt"] * 3
    assert "checksum after two downloads" in engine("pull", "hf:acme/model", status=1).stderr
    assert list((cache / "blobs").iterdir()) == []
    assert "fetching it again" in engine("pull", "hf:acme/model").stderr
    assert {path.name: path.read_bytes() for path in (cache / "snapshots" / hub.commit).iterdir()} == files


def test_pull_mends_a_file_that_was_damaged_in_the_cache(engine, hub):
    pull(engine).write_bytes(WEIGHTS[::-1])
    assert pull(engine).read_bytes() == WEIGHTS


def test_a_cached_model_that_does_not_open_points_to_pull(engine, hub, source_folder):
    hub.files = {Q4: (source_folder / "models/demo.gguf").read_bytes()}
    os.truncate(pull(engine), 5000)
    assert "`engine pull hf:acme/model` checks" in engine("inspect", "hf:acme/model", status=2).stderr
    assert "is corrupt; fetching it again" in engine("pull", "hf:acme/model").stderr
    engine("inspect", "hf:acme/model")


@pytest.mark.parametrize(
    ("misbehaviour", "message"),
    [
        (lambda: {"redirects_in_a_circle": True}, "redirects more than 10 times"),
        (lambda: {"files": named(*map(str, range(100))), "page_size": 1}, "longer than 100 pages"),
        (lambda: {"files": named(*map(str, range(100001))), "page_size": 200000}, "more than 100000 files"),
        (lambda: {"rewrite_entry": lambda entry: entry | {"note": " " * (11 << 20)}}, "longer than 32.0 MiB"),
        (lambda: {"rewrite_entry": lambda entry: entry | {"size": 2**44 + 1}}, str(2**44)),
    ],
    ids=["redirects", "pages", "files", "answer", "size"],
)
def test_a_hub_that_goes_past_a_limit_is_refused(engine, hub, misbehaviour, message):
    vars(hub).update(misbehaviour())
    assert message in engine("pull", "hf:acme/model", status=1).stderr


def test_a_timeout_that_is_no_number_is_named(engine, hub):
    message = engine("pull", "hf:acme/model", env={"HF_HUB_DOWNLOAD_TIMEOUT": "1m"}, status=2).stderr
    assert "HF_HUB_DOWNLOAD_TIMEOUT must be a whole number" in message and hub.requests == []


def test_more_bytes_than_listed_are_refused(engine, hub, cache):
    hub.faults = ["extra"]
    assert "other bytes" in engine("pull", "hf:acme/model", status=1).stderr
    assert list((cache / "blobs").iterdir()) == []


def test_a_second_process_waits_for_the_first(engine, hub, cache):
    lock = cache.parent / ".locks" / cache.name / f"{blob_name(Q4, WEIGHTS)}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        process = engine.start("pull", "hf:acme/model", stderr=subprocess.PIPE, text=True)
        assert any("waiting for another process" in line for line in process.stderr)
        (cache / "blobs" / lock.stem).write_bytes(WEIGHTS)
    process.communicate()
    assert process.returncode == 0
    assert hub.downloads == []


def test_the_token_comes_from_the_variable_or_the_file(engine, hub, cache):
    hub.token = "hf_secret"
    assert "set HF_TOKEN" in engine("pull", "hf:acme/model", status=2).stderr
    assert "hf_secret" not in engine("pull", "-v", "hf:acme/model", env={"HF_TOKEN": "hf_secret"}).stderr
    (cache.parents[1] / "token").write_text("hf_secret\r\n")
    assert pull(engine).read_bytes() == WEIGHTS


def test_the_token_follows_a_redirect_only_within_the_hub(engine, hub):
    with MockHub() as storage:
        hub.token, hub.storage, storage.files, storage.faults = "hf_secret", storage, hub.files, [1000]
        assert pull(engine, "hf:acme/old-name", env={"HF_TOKEN": "hf_secret"}).read_bytes() == WEIGHTS
        assert storage.downloads == [(Q4, 0), (Q4, 1000)]
        assert [headers["Authorization"] for _, headers in storage.requests] == [None, None]


@pytest.mark.parametrize("target", ["http://localhost", "https://127.0.0.1"])
def test_the_token_does_not_go_to_another_host_or_scheme_on_the_same_port(engine, hub, certificate, target):
    hub.moved_to = f"{target}:{hub.server_port}"
    engine("pull", "hf:acme/model", env={"HF_TOKEN": "hf_secret", "SSL_CERT_FILE": certificate}, status=2)
    assert [headers["Authorization"] for _, headers in hub.requests] == ["Bearer hf_secret", None]


def test_a_secure_hub_cannot_redirect_to_plain_http(engine, hub, certificate):
    hub.moved_to = hub.url
    env = {"HF_ENDPOINT": hub.url.replace("http", "https"), "SSL_CERT_FILE": certificate}
    assert "which is not https" in engine("pull", "hf:acme/model", env=env, status=1).stderr
    assert len(hub.requests) == 1


def test_the_token_does_not_follow_a_listing_to_another_server(engine, hub):
    with MockHub() as other:
        hub.files |= named("a", "b")
        hub.next_pages_at, other.files = other.url, hub.files
        pull(engine, env={"HF_TOKEN": "hf_secret"})
        assert [headers["Authorization"] for _, headers in other.requests] == [None]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_token_file_may_be_saved_on_windows(engine, hub, encoding):
    hub.token = "hf_secret"
    (engine.home / "token").write_bytes("hf_secret\r\n".encode(encoding))
    assert pull(engine, env={"HF_TOKEN_PATH": engine.home / "token"}).name == Q4


def test_a_download_may_go_to_a_folder_and_have_a_name_with_spaces_and_accents(engine, hub):
    hub.files = {"modèles à moi/été #1-Q4_0.gguf": WEIGHTS}
    path = pull(engine, env={"HF_HOME": engine.home / "Téléchargements de Zoë"})
    assert path.name == "été #1-Q4_0.gguf" and path.read_bytes() == WEIGHTS


def test_messages_do_not_land_in_a_download_when_standard_error_is_closed(engine, hub):
    hub.faults = [1000]
    assert engine("pull", "hf:acme/model", "-v", preexec_fn=lambda: os.close(2)).stdout
    assert hub.downloads == [(Q4, 0), (Q4, 1000)]
    assert [path.read_bytes() for path in engine.home.rglob("*.lock")] == [b""]


def test_names_and_hashes_from_a_hub_cannot_leave_the_cache(engine, hub, tmp_path):
    hub.files = named("../../../../escaped-Q4_K_M.gguf", f"{tmp_path}/escaped-Q4_0.gguf", "a\\escaped-Q6_K.gguf", Q8)
    hub.files |= named(".. /escaped-Q5_0.gguf", "a/../../../../escaped-Q5_1.gguf", "C:escaped-Q4_1.gguf")
    hub.files |= named("a/" * 512 + "escaped-Q4_K_S.gguf")
    assert pull(engine).name == Q8

    index = json.dumps({"weight_map": {"a": "../escaped.safetensors"}}).encode()
    hub.files = CHECKPOINT | named("../escaped.safetensors") | {"model.safetensors.index.json": index}
    assert "which its index names" in engine("pull", "hf:acme/model", status=2).stderr

    hub.files = named(Q4)
    hub.rewrite_entry = lambda entry: entry | {"lfs": {"oid": "../../escaped".ljust(64, "0")}}
    assert "no checksum" in engine("pull", "hf:acme/model", status=2).stderr
    assert list(tmp_path.rglob("*escaped*")) == []


@pytest.mark.parametrize("kind", ["closed", "silent", "portal"])
def test_an_unreachable_hub_names_the_ways_round(engine, hub, kind):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if kind == "silent":
            port.listen()
        hub.portal = True
        endpoint = hub.url if kind == "portal" else f"http://127.0.0.1:{port.getsockname()[1]}"
        message = engine("pull", "hf:acme/model", env={"HF_ENDPOINT": endpoint}, status=1).stderr
    assert all(way in message for way in (endpoint, "local GGUF file", "HF_ENDPOINT", "demo"))


@pytest.mark.parametrize(
    ("variable", "below"), [("HF_HUB_CACHE", "."), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")]
)
def test_variables_move_the_cache(engine, hub, tmp_path, variable, below):
    folder = tmp_path / "my modèles"
    assert pull(engine, env={variable: folder}).is_relative_to(folder / below / "models--acme--model")


def test_rm_removes_one_quant_or_everything(engine, hub, cache):
    pull(engine)
    hub.files["README.md"] = b"A second commit that shares the blob"
    pull(engine, "hf:acme/model:Q8_0")
    assert engine.json("rm", "hf:acme/model:q4_k_m")["freed_bytes"] == len(WEIGHTS)
    assert engine("list").stdout.split() == ["hf:acme/model:Q8_0", "200.0", "KiB"]
    assert "not in the cache" in engine("rm", "hf:acme/model:q4_k_m", status=2).stderr
    engine("rm", "hf:acme/model")
    assert not cache.exists()
    assert "not in the cache" in engine("rm", "hf:acme/model", status=2).stderr


def test_rm_keeps_a_blob_that_another_quant_shares(engine, hub):
    hub.files[Q8] = WEIGHTS
    pull(engine)
    assert engine.json("rm", "hf:acme/model:Q4_K_M")["freed_bytes"] == 0
    assert pull(engine, env=OFFLINE).read_bytes() == WEIGHTS


def test_the_progress_bar_is_drawn_only_on_a_terminal(engine, hub):
    assert "\r" not in engine("pull", "hf:acme/model:Q8_0").stderr
    screen, terminal = pty.openpty()
    engine("pull", "hf:acme/model", stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    drawn = b""
    with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
        while piece := reader.read(4096):
            drawn += piece
    assert f"\r{Q4} [".encode() in drawn
    assert drawn.endswith(b"\r\x1b[K")


def test_pull_and_rm_take_an_alias(engine, hub):
    (engine.home / "config.toml").write_text('[aliases]\nlarge = "hf:acme/model:Q8_0"')
    engine("pull", "large", "--config", "config.toml")
    assert listed(engine) == ["hf:acme/model:Q8_0"]
    engine("rm", "large", "--config", "config.toml")
    assert listed(engine) == []


def test_weights_without_a_tokenizer_are_refused_before_they_are_fetched(engine, hub):
    hub.files = named("config.json", "model.safetensors", "tokenizer.model")
    assert "has no tokenizer.json" in engine("pull", "hf:acme/model", status=2).stderr
    assert fetched(hub) == []


def test_named_chat_templates_come_with_a_checkpoint(engine, hub):
    hub.files = CHECKPOINT | named("model.safetensors", "additional_chat_templates/tool_use.jinja")
    assert (pull(engine) / "additional_chat_templates/tool_use.jinja").is_file()
