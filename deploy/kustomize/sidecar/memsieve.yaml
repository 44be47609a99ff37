# Replace this with your own. The addresses and paths are set in the container's environment.
clients:
  app:
    key_env: APP_KEY
