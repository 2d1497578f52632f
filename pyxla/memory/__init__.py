"""The memory plan: schedule, values, buffers, copies, offsets, constants and the report."""
