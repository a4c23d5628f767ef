"""Sessions as one offline page, and as files for other programs."""
