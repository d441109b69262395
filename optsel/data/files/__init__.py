"""Reading a table from a file as people save it.

A format's reader gives a `Grid` of cells under their names. The rules on rows and on what each column holds are
then the same for every format.
"""

from optsel.data.files.reader import Loaded, read_input
from optsel.data.files.reading import ReadOptions

__all__ = ["Loaded", "ReadOptions", "read_input"]
