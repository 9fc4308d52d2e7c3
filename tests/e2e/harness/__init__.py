"""Real container engines on a throwaway machine whose GPU is simulated."""
