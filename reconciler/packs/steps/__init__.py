"""What a pack's probes, steps and requests say, as types. Nothing here does I/O."""
