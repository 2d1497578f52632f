"""Turns programs that change state, such as TensorFlow graphs, into HLO, which has none.

A resource is a piece of state with a handle. A reader walks its program with a `Tracer`, which knows the present
value of each resource, and so turns every change into a new value. The access of each operation tells it what to
update, what to carry through loops and branches, and what to pass from one call to the next. Plugins
declare the operations with the records of `pyxla.plugin`.

    tracer.py         inputs, variables, operations and failures; and the module that they make
    control_flow.py   what branches and loops do to values and states
    values.py         what a state can be, and how the states of two paths are brought to one form
    graph.py          instructions that belong to no computation yet
    folding.py        their values, where those are known
    regions.py        loops and branches that may use any earlier instruction, and closing them into HLO's
    checks.py         the custom call that stops a program
"""
