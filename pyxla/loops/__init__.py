"""The loop IR: what a fused kernel computes, as loops over scalars. It knows nothing of C or of any machine.

`index` and `scalar` are its expressions, `rules` says what each operation's element is, `nest` turns a fusion into a
loop nest, and `statements` is what a backend turns nests into.
"""
