"""Find the records that are the same thing, in two tables or in one."""

from marginlearn.linking._linker import Linker

__all__ = ["Linker"]
