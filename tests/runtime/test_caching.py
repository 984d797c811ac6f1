"""Where machine code is read and written, and for which processors it is accepted."""

import numba
import pytest

from skdensity_trees._runtime import caching, kernels, targets
from skdensity_trees._runtime.targets import Target

from .helpers import call_and_detect_compilation

SOURCE = """
@kernel
def double(x: int) -> int:
    return 2 * x
"""
# The x86-64 psABI's levels 2 and 3, by LLVM's names.
X86_64_V3_EXTENSIONS = [
    *("cx16", "sahf", "popcnt", "sse3", "sse4.1", "sse4.2", "ssse3"),
    *("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
]


@pytest.fixture
def compiles(import_source):
    """Return a function that calls a newly imported kernel, and tells whether that compiled."""

    def compiles(source=SOURCE):
        result, did_compile = call_and_detect_compilation(import_source(source).double, 21)
        assert result == 42
        return did_compile

    return compiles


def set_host_target(monkeypatch, target):
    for module in (targets, kernels):
        monkeypatch.setattr(module, "get_host_target", lambda: target)


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:-99], lambda data: data[:999] + b"?" * 9 + data[1008:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_corrupt_file_is_replaced(compiles, tmp_path, corrupt):
    assert compiles()
    [path] = (tmp_path / "package").iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert compiles()
    assert not compiles()


def test_a_read_only_installation_is_read(compiles, tmp_path, monkeypatch):
    def deny(*_, **__):
        raise PermissionError

    assert compiles()
    # File permissions would not stop root.
    monkeypatch.setattr(type(tmp_path), "mkdir", deny)
    monkeypatch.setattr(type(tmp_path), "write_bytes", deny)
    assert not compiles()


def test_an_unwritable_installation_compiles_into_the_user_cache(compiles, tmp_path):
    (tmp_path / "package").touch()
    assert compiles()
    assert len(list((tmp_path / "user").iterdir())) == 1
    assert not compiles()


def test_a_kernel_runs_when_the_disk_is_full(compiles):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        assert compiles()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert compiles()
    assert not compiles()


def test_a_new_version_deletes_only_the_old_version_of_its_kernel(compiles, tmp_path):
    directory = tmp_path / "package"
    assert compiles()
    [old_path] = directory.iterdir()
    name, environment, code, suffix = old_path.name.rsplit(".", 3)
    other_paths = {
        directory / f"{name}.other_python.{code}.{suffix}",
        directory / f"{name}_other.{environment}.{code}.{suffix}",
        directory / "user.nbi",
        directory / "user.1.nbc",
    }
    for path in other_paths:
        path.touch()
    assert compiles(SOURCE.replace("2 * x", "x + x"))
    [new_path] = set(directory.iterdir()) - other_paths
    assert new_path != old_path
    assert all(path.exists() for path in other_paths)


def test_nothing_is_deleted_from_a_shared_cache(compiles, tmp_path, monkeypatch):
    user_paths = [tmp_path / "shared" / name for name in ("user.nbi", "user.1.nbc")]
    (tmp_path / "shared").mkdir()
    for path in user_paths:
        path.touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "shared"))
    assert compiles()
    assert compiles(SOURCE.replace("2 * x", "x + x"))
    assert not compiles()
    assert len(list((tmp_path / "shared" / "skdensity_trees").iterdir())) == 2
    assert all(path.exists() for path in user_paths)


def test_compiling_on_demand_logs_one_line_and_loading_none(compiles, caplog):
    assert compiles()
    assert compiles(SOURCE.replace("2 * x", "x + x"))
    [record] = caplog.records
    assert (record.name, record.levelname) == ("skdensity_trees", "WARNING")
    assert "python -m skdensity_trees.precompile" in record.message
    assert "\n" not in record.message
    kernels._log_compilation_once.cache_clear()
    assert not compiles(SOURCE.replace("2 * x", "x + x"))
    assert len(caplog.records) == 1


def test_disabling_the_compiler_is_a_clear_error_only_without_stored_code(compiles, monkeypatch):
    assert compiles()
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert not compiles()
    with pytest.raises(RuntimeError, match="unset NUMBA_DISABLE_JIT"):
        compiles(SOURCE.replace("2 * x", "x + x"))


@pytest.mark.parametrize("missing", X86_64_V3_EXTENSIONS)
def test_x86_64_v3_requires_each_of_its_extensions(monkeypatch, missing):
    features = f"{targets._X86_64_V3.features},+avx512f"
    set_host_target(monkeypatch, Target("new", features))
    assert [target.cpu_name for target in targets.list_portable_targets()] == [
        "x86-64-v3",
        "generic",
    ]
    set_host_target(monkeypatch, Target("old", features.replace(f"+{missing},", f"-{missing},")))
    assert [target.cpu_name for target in targets.list_portable_targets()] == ["generic"]


def test_code_is_loaded_only_for_a_target_that_the_host_supports(import_source, monkeypatch):
    def store(target, factor):
        # Each target gets another result, so that the result tells which file was loaded.
        payload = import_source(SOURCE.replace("2 *", f"{factor} *")).double.compile_payload()
        file_name = import_source(SOURCE).double.get_file_name(target)
        caching.write_cached(file_name, payload, caching.list_cache_directories())

    def call_on(host):
        set_host_target(monkeypatch, host)
        return import_source(SOURCE).double(1)

    features = targets._X86_64_V3.features
    store(targets._X86_64_V3, 30)
    store(Target("builder", f"{features},+avx512f"), 40)
    assert call_on(Target("builder", f"{features},+avx512f")) == 40
    assert call_on(Target("builder", f"{features},-avx512f")) == 30
    assert call_on(Target("old", features.replace("+avx2", "-avx2"))) == 2
