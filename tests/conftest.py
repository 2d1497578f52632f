import os

import pytest

os.environ.setdefault("JAX_PLATFORMS", "cpu")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's compile cache, and the cache out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYXLA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["interpreter", "cpu"])
def backend(request):
    return request.param
