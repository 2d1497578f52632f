"""Questions about instructions that several stages must answer alike. Nothing here changes a module."""
