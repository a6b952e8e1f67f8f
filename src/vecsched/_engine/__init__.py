"""What the tick calls, one idea a file.

The `.pxi` files are included by `_core.pyx`, so the compiler sees one unit and inlines across them.
The `.py` files turn configuration into arrays and arrays into words; no decision is made in them.
"""
