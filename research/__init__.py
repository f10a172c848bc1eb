"""Many runs: sweeps, walk-forward tests and the Gymnasium environment."""
