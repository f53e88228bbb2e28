"""Objects: detectors, their post-processors, and models of your own."""
