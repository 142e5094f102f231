"""The judge's models where logged amounts vary within a level, or a rule's lie between levels."""
