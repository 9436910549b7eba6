"""One file for each interface.

Shapes: B batch, T time, N tokens per frame, A action size. Action t follows observation t.
Recurrent state is passed in and out, never kept on a module.
"""
