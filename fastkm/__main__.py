import sys

from fastkm.cli import program

sys.exit(program())
