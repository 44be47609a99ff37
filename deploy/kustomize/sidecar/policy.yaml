# Your rules, on top of the built-in ones. A change takes effect without a restart.
rules: []
