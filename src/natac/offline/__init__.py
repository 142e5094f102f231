"""Learning from episodes that somebody else played."""
