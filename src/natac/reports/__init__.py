"""What people read and watch: wording, diagnosis, plots, the HTML page and films."""
