"""What compiled programs run on: the C runtime, the headers that generated code includes, and the call from Python."""
