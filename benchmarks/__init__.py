"""Each op and the attack, timed beside their peers: `python -m benchmarks`."""
