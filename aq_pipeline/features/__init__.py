"""The one builder of model inputs."""
