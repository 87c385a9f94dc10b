import subprocess

import pytest
from machine import LIBRARIES, MODEL, STAND_INS, Machine, compiled


@pytest.fixture
def empty(tmp_path):
    """A machine with no GPU and nothing installed."""
    return Machine(tmp_path.resolve())


@pytest.fixture
def machine(empty):
    """A sound machine for a test to break: an H100 with CUDA 13, cuDNN 9 and both extensions."""
    empty.driver()
    empty.cuda_libraries()
    empty.extensions()
    return empty


@pytest.fixture
def host(empty):
    """Runs stand_ins/host.c on the machine, and returns the lines that it prints."""
    library = LIBRARIES / "liblyre.so"
    if any(mark in library.read_bytes() for mark in (b"__asan_init", b"__tsan_init")):
        pytest.skip("a sanitized library needs a sanitized program")
    image = compiled(STAND_INS / "host.c", library, f"-Wl,-rpath,{LIBRARIES}", "-ldl")
    program = empty.write("host", image)
    program.chmod(0o755)

    def run(*steps):
        command = [program, MODEL, *steps]
        return subprocess.check_output(command, env=empty.environment, text=True).splitlines()

    return run
