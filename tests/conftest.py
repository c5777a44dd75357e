import ctypes
import functools
import os
import shutil
import signal
import tempfile

import pytest

import support
from support import compilers


def pytest_addoption(parser):
    parser.addoption("--optimised", action="store_true", help="compile every test's kernels as a user's are")
    parser.addoption("--gpu", action="store_true", help="run only the tests on a real GPU, and require one")


@functools.cache
def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def pytest_configure(config):
    if config.getoption("--gpu"):
        if not has_gpu():
            raise pytest.UsageError("--gpu: no CUDA device was found")
        config.option.markexpr = "gpu"
    # A shell's background job ignores SIGINT, and so would every process that a test wants to interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # Set before xdist starts its workers, so that they share one cache.
    if "CORERUN_CACHE" not in os.environ:
        cache = os.environ["CORERUN_CACHE"] = tempfile.mkdtemp(prefix="corerun-test-cache-")
        config.add_cleanup(lambda: shutil.rmtree(cache))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs a GPU")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if config.getoption("--optimised") or compilers.is_optimised(
            item.path.stem, item.originalname, parameters, item.name
        ):
            item.add_marker("optimised")


@pytest.fixture(scope="module", autouse=True)
def compiler_of_file(request):
    """For the fixtures that a file's tests share, so that it does not matter which test asks first."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.stem in compilers.FAST_COMPILE_FILES and not request.config.getoption("--optimised"):
            patch.setenv("CORERUN_CC", compilers.FAST_COMPILER)
        yield


@pytest.fixture(autouse=True)
def compiler_of_test(request, monkeypatch):
    if request.node.get_closest_marker("optimised"):
        monkeypatch.setenv("CORERUN_CC", compilers.USERS_COMPILER)
    else:
        monkeypatch.setenv("CORERUN_CC", compilers.FAST_COMPILER)


@pytest.fixture
def mock_gpus():
    """The environment in which tests/unit/mock_cuda.c stands in for the driver."""
    folder = support.BUILD / "tests" / "unit" / "mock"
    if not folder.exists():
        pytest.skip("needs the unit tests")
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), os.getenv("LD_LIBRARY_PATH")]))}


@pytest.fixture(
    scope="session",
    params=[support.CPU, support.EMULATED, pytest.param(support.GPU, marks=pytest.mark.gpu)],
    ids=lambda device: device.name,
)
def device(request):
    return request.param
