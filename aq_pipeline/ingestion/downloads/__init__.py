"""One module for each outside service. Each turns replies into files that the readers take."""
