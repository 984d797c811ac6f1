from numba.core.event import install_recorder


def call_and_detect_compilation(function, *arguments):
    """Return the result of `function`, and whether numba's compiler ran during the call."""
    with install_recorder("numba:run_pass") as recorder:
        result = function(*arguments)
    return result, bool(recorder.buffer)
