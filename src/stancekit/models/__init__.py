"""Model folders, tokens and windows, batching, and the CPU and GPU runtimes."""
