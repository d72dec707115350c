"""The parts of a report. Each turns findings into blocks, and gives none without its inputs."""
