"""What the benchmarks of every HTTP upstream share: texts, processes, load and the comparison."""
