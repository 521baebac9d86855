"""The layout of a pool, which is an array of int64."""

#: Slots between things that different threads write, so that they share no cache line.
APART = 32

#: Set in Python: the number of workers, and the addresses of `background._launch` and of the background threads' table.
SIZE, LAUNCHER, TABLE = range(3)
#: Set at a launch: 1 until it ends, a function that runs the kernel, and the address of the arguments for it.
RUNNING, ENTRY, ARGUMENTS = range(3, 6)
#: The number of finished tasks, over all loops of the kernel.
DONE = APART
#: Only worker 0 writes these: when it last ended a wait, and the nanoseconds that the other workers have saved it.
RESUMED_AT, TIME_SAVED = DONE + APART // 2, DONE + APART // 2 + 1

#: Worker w has a record at WORKERS + APART * w.
WORKERS = 2 * APART
#: In that record: the next task of its own range, and the address of its background thread's record in the table.
NEXT_TASK, BACKGROUND = range(2)
