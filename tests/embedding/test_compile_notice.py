"""A slow compile says so once, while it lasts."""

import pytest

from fastkm.kernels.runtime.notice import MESSAGE

from .process import run

# Each call of `compile_for` compiles a new kernel, with a wait in it. The clock is the test's own.
CODE = """
    import io, logging, sys, types
    import numba
    from fastkm.kernels.runtime import jit, notice
    from fastkm.kernels.simd.vector import instruction

    now, seen_while_compiling = 0.0, []
    notice.time = types.SimpleNamespace(monotonic=lambda: now)
    logged, stream = io.StringIO(), io.StringIO()
    real_stderr, sys.stderr = sys.stderr, stream

    def compile_for(seconds):
        @instruction
        def wait():
            def emit(*_):
                global now
                now += seconds
            return numba.types.none, emit

        @instruction
        def look():
            return numba.types.none, lambda *_: seen_while_compiling.append(stream.getvalue() + logged.getvalue())

        @jit.helper
        def part():
            wait()

        names = dict(part=part, look=look, __name__="__main__")
        exec("def body(): part(); look()", names)  # Code without a file is never cached.
        jit.kernel(names["body"])()

    {setup}
    {calls}
    sys.stderr = real_stderr
    print((stream.getvalue(), logged.getvalue(), seen_while_compiling))
"""
LINE = MESSAGE + "\n"
LOGGING = "logging.basicConfig(stream=logged, format='%(message)s')"
TERMINAL = LOGGING + "; stream.isatty = lambda: True"
NOTEBOOK = LOGGING + "; sys.modules['ipykernel'] = types.ModuleType('ipykernel')"


@pytest.mark.parametrize(
    ("setup", "shown", "logged"),
    [
        (TERMINAL, LINE, ""),
        (NOTEBOOK, LINE, ""),
        (LOGGING, "", LINE),
        (LOGGING + "; sys.stderr = None", "", LINE),
        ("", "", ""),
    ],
    ids=["terminal", "notebook", "pipe", "no stderr", "pipe without logging"],
)
def test_one_line_goes_to_the_right_place_before_the_compile_ends(setup, shown, logged):
    code = CODE.format(setup=setup, calls="compile_for(2); compile_for(2)")
    assert run(code) == (shown, logged, [shown + logged] * 2)


def test_short_compiles_add_up_and_a_later_pause_has_its_own_line():
    calls = "compile_for(0.6); now += 60; compile_for(0.6); now += 2; compile_for(0.6); now += 60; compile_for(2)"
    assert run(CODE.format(setup=TERMINAL, calls=calls)) == (2 * LINE, "", ["", "", LINE, 2 * LINE])
