"""The loop IR: what a fused kernel computes, as loops over scalars. It knows nothing of C or of any machine.

`rules` says what each operation's element is, and `nest` makes nests of a fusion. A backend schedules a nest into
`statements`. `printer` spells both, and docs/architecture.md has the grammar.
"""
