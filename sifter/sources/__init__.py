"""From a night's verdicts to a short list of sources: grouping, known pulsars and interference."""
