"""Each part measures one thing, in its function `run`."""
