"""Running a kernel on several threads.

A *pool* is the threads of one kernel call, with the state that they share. Each thread in it is a *worker*: worker 0 is
the calling thread, and the others are *background threads*, which live as long as the process and join one pool after
another. A *task* is one turn of a parallel loop. Start with `parallel.py`, which shows how a kernel uses them.
"""
