"""Makes fresh cases out of recorded ones, and smaller cases out of counterexamples."""
