"""What a run is asked to do. Each option is named, described and limited here, and nowhere else."""
